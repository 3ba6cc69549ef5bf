//! One module for each export, with its `Guest` trait, its records and its `export!` macro.

macro_rules! exports {
    ($($name:ident, $macro:ident, $macro_name:literal, $module:literal, $world:literal;)*) => {$(
        pub mod $name {
            #[doc(hidden)]
            pub mod bindings {
                wit_bindgen::generate!({
                    path: "wit",
                    inline: $world,
                    with: { "outrigger:plugin/types@0.1.0": crate::types },
                    additional_derives: [PartialEq],
                    generate_all,
                    pub_export_macro: true,
                    export_macro_name: $macro_name,
                    default_bindings_module: $module,
                });
            }

            pub use bindings::exports::outrigger::plugin::$name::*;
            pub use bindings::$macro as export;
        }
    )*};
}

exports! {
    mine, export_mine, "export_mine", "outrigger_plugin::mine::bindings",
        "package outrigger:sdk; world only-mine { export outrigger:plugin/mine@0.1.0; }";
    group, export_group, "export_group", "outrigger_plugin::group::bindings",
        "package outrigger:sdk; world only-group { export outrigger:plugin/group@0.1.0; }";
    draft, export_draft, "export_draft", "outrigger_plugin::draft::bindings",
        "package outrigger:sdk; world only-draft { export outrigger:plugin/draft@0.1.0; }";
    fit, export_fit, "export_fit", "outrigger_plugin::fit::bindings",
        "package outrigger:sdk; world only-fit { export outrigger:plugin/fit@0.1.0; }";
    synthesize, export_synthesize, "export_synthesize", "outrigger_plugin::synthesize::bindings",
        "package outrigger:sdk; world only-synthesize { export outrigger:plugin/synthesize@0.1.0; }";
    calibrate, export_calibrate, "export_calibrate", "outrigger_plugin::calibrate::bindings",
        "package outrigger:sdk; world only-calibrate { import outrigger:plugin/types@0.1.0; export outrigger:plugin/calibrate@0.1.0; }";
    score, export_score, "export_score", "outrigger_plugin::score::bindings",
        "package outrigger:sdk; world only-score { export outrigger:plugin/score@0.1.0; }";
    simulate, export_simulate, "export_simulate", "outrigger_plugin::simulate::bindings",
        "package outrigger:sdk; world only-simulate { export outrigger:plugin/simulate@0.1.0; }";
    cheat, export_cheat, "export_cheat", "outrigger_plugin::cheat::bindings",
        "package outrigger:sdk; world only-cheat { export outrigger:plugin/cheat@0.1.0; }";
    verify, export_verify, "export_verify", "outrigger_plugin::verify::bindings",
        "package outrigger:sdk; world only-verify { export outrigger:plugin/verify@0.1.0; }";
}
