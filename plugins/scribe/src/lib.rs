use outrigger_plugin::synthesize::{self, Parent, Source, Task};
synthesize::export!(P);
struct P;
impl synthesize::Guest for P {
    fn synthesize(_: Source, _: Vec<outrigger_plugin::Rubric>, _: Option<Parent>) -> Result<Vec<Task>, String> {
        Ok(Vec::new())
    }
}
