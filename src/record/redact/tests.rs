use serde_json::json;

use super::*;

fn cleaned(config: &str, texts: &[&str]) -> Vec<String> {
    let (store, _folder) = Store::temporary();
    let redactor = Redactor::new(&toml::from_str(config).unwrap(), store);
    let cleaner = redactor.cleaner(&["callers-own-key".into()]).unwrap();
    let clean = |text: &&str| {
        let mut once = text.to_string();
        cleaner.text(&mut once);
        let mut twice = once.clone();
        cleaner.text(&mut twice);
        assert_eq!(once, twice, "cleaning again must change nothing");
        once
    };
    texts.iter().map(clean).collect()
}

#[test]
fn secrets_are_masked_and_their_surroundings_kept() {
    let made_up = |prefix: &str, length: usize| prefix.to_owned() + &"A1".repeat(length / 2);
    for (before, secret, after) in [
        ("my key is ", made_up("sk-proj-", 24), "."),
        (r#"{"out": "line\n"#, made_up("ghp_", 36), r#""}"#),
        ("id=", made_up("AKIA", 16), " "),
        ("Authorization: Bearer ", made_up("", 20), "\n"),
        ("postgres://app:", "hunter2".into(), "@db/main"),
        (r#"{"db_password": ""#, r#"two \"words\""#.into(), r#"", "user": "app"}"#),
        (r#""{\"apiKey\": \""#, "abc".into(), r#"\"}""#),
        ("export API_KEY=", "abcdef".into(), "\nls"),
        ("my password is ", "hunter22".into(), ", sorry"),
        ("", "-----BEGIN RSA PRIVATE KEY-----\nAAAA\n-----END RSA PRIVATE KEY-----".into(), "\nrest"),
        ("it said ", "callers-own-key".into(), " is wrong"),
        ("aws_secret_access_key = ", made_up("w/", 38), "\n"),
        ("GITLAB_TOKEN=", made_up("", 20), " make"),
        (r#"{"token":""#, made_up("", 20), r#""}"#),
        ("Authorization: Token ", made_up("", 20), ""),
        ("GET /maps?key=", made_up("", 20), "&q=1"),
        ("Name=a;AccountKey=", made_up("", 20), ";Suffix=b"),
        ("password: ", "correcthorsebattery".into(), ""),
        ("Authorization: Basic ", "bWU6bm8=".into(), "\n"),
        ("redis://:", "fig3grove".into(), "@cache/0"),
        ("[db]\npassword = ", "fig3grove".into(), "\nport = 1"),
        ("db:\n  password: ", "WalnutGrove".into(), "\n  port: 1"),
        (r"db:\n  password: ", "WalnutGrove".into(), r"\n  port: 1"),
        ("tool --password ", "fig3grove".into(), " --host db"),
        ("PGPASSWORD=", "walnuts".into(), " psql"),
        ("Server=db;Password=", "walnuts".into(), ";"),
        ("<password>", "fig3grove".into(), "</password>"),
        (r#"<add key="ApiKey" value=""#, "fig3grove".into(), r#""/>"#),
        ("curl -s -u app:", "fig3grove".into(), " https://shop.example"),
        ("mysql -u app -p", "fig3grove".into(), " shop"),
        ("machine shop.example login app password ", "fig3grove".into(), ""),
        ("'password' => '", "walnuts".into(), "',"),
        (r#"os.environ["SHOP_API_KEY"] = ""#, "fig3grove".into(), r#"""#),
        ("DB_PASS=", "w4l!nu(t".into(), "\n"),
        (
            "",
            format!(
                "-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n{}\n-----END PGP PRIVATE KEY BLOCK-----",
                made_up("", 40)
            ),
            "",
        ),
        ("PAGERDUTY_TOKEN=", made_up("", 32), ""),
        ("ENCRYPTION_KEY=", made_up("", 32), ""),
        ("JWT_SECRET=", "supersecretkey".into(), "\n"),
        ("  DB_PASSWORD: ", "a3;b&c,d".into(), "\n"),
        ("postgres://app:", "p@ss9".into(), "@db/main"),
        ("- name: DB_PASSWORD\n  value: ", "walnuts".into(), "\n"),
        ("CREATE USER app IDENTIFIED BY '", "walnuts".into(), "';"),
        ("     3\tpassword: ", "walnutgrove".into(), "\n"),
        ("badge ", "CORP-7".into(), ""),
    ] {
        let text = format!("{before}{secret}{after}");
        assert_eq!(cleaned(r"secret_patterns = ['CORP-\d']", &[&text]), [format!("{before}{MASK}{after}")]);
    }
}

#[test]
fn ordinary_text_is_left_alone() {
    let texts = [
        "Reset your password: open Settings. The password is required.",
        "token: next, max_token=4096, token = read_the_next_token(stream)",
        "task-management-and-planning-tool, risk-assessment-for-the-quarter",
        "if password == other: api_key = load_key(path)",
        r#"shop = Shop(api_key=os.environ["SHOP_KEY"], password=password, secret=args.secret)"#,
        "self.password = password\nnew_password1 = form.new_password2\npassword: SecretStr\napi_key = get_key(1)",
        "private_key: Ed25519PrivateKey\nrender_pass: RenderPass\nnum_pass = 1000\n    password = candidate\n",
        "self.password = password1; Chrome/120.0.0.0",
        "eos_token = tokenizer.special_tokens.eos_token",
        r#"password: "${DB_PASSWORD}", api_key: "${{ secrets.KEY }}", secret: "{{ vault }}", password = "%s""#,
        "export API_KEY=$SHOP_KEY; tool --password $PASSWORD; the --password option is read first",
        "postgres://app:${DB_PASSWORD}@db or postgres://{name}:{word}@db",
        r#"if field == "password": label = "Secret""#,
        r#"{"password": "Enter your password", "api_key": "YOUR_API_KEY", "next_page_token": "CiAKGjBpNDd2Nmp2Zml2"}"#,
        r#"text.startswith("-----BEGIN PRIVATE KEY-----") and text.endswith("-----END PRIVATE KEY-----")"#,
        "use sk-learn-style-fit-and-predict, and bearer authentication-as-usual",
        "npm i left-pad@1.3.0; git@host.example:a/b; icon@2x.png; pin==4.8.0.76; version 1.2.3.4; 127.0.0.1; 1.3.6.1.4.1",
        "Firmware 2.1.0.14, see section 4.2.1.3, rev. 1.0.0.2, AssemblyVersion: 3.1.0.0, opencv-4.8.0.76.tar.gz",
        "ORD-202-555-0101, 123-456-7890, AB12CDEF34567890, 2026010510300006, 0.4111111111111111, +12.34567890",
        "Order 4111111111111112 on 2026-01-05 at 10:30 cost 1,204.50; see http://shop.example:8080/a@b",
        "data:image/png;base64,AAAA/AKIAA1A1A1A1A1A1A1A1+4111111111111111/",
    ];
    assert_eq!(cleaned("pseudonyms = true", &texts), texts);
    assert_eq!(cleaned("", &["a@shop.example"]), ["a@shop.example"]);
}

#[test]
fn one_person_has_one_pseudonym_however_it_is_written() {
    let config = "pseudonyms = true\npersonal_patterns.member = 'member ([0-9]+)'";
    for (kind, spellings, another) in [
        ("email", ["a.b@shop.example", "A.B@Shop.example"], "c@shop.example"),
        ("card", ["4111 1111 1111 1111", "4111111111111111"], "5555555555554444"),
        ("phone", ["(202) 555-0101", "202-555-0101"], "+44 20 7946 0000"),
        ("iban", ["GB33 BUKB 2020 1555 5555 55", "GB33BUKB20201555555555"], "DE75512108001245126199"),
        ("ip", ["192.0.2.1", "192.0.2.1"], "192.0.2.2"),
        ("member", ["member 7", "member 7"], "member 8"),
    ] {
        let [first, second, other] =
            cleaned(config, &[spellings[0], spellings[1], another]).try_into().unwrap();
        assert!(first == second && first != other, "{first} {second} {other}");
        assert!(
            [first, other]
                .iter()
                .all(|text| text.trim_start_matches("member ").starts_with(&format!("[{kind}:"))
                    && text.ends_with(']'))
        );
    }
    assert_ne!(
        cleaned(config, &["a@shop.example"]),
        cleaned(config, &["a@shop.example"]),
        "each store has its own key"
    );
}

#[test]
fn tool_arguments_stay_json() {
    let (store, _folder) = Store::temporary();
    let redactor = Redactor::new(&toml::from_str("pseudonyms = true").unwrap(), store);
    let call = |arguments| json!({"function": {"name": "f", "arguments": arguments}});
    let calls = [call(r#"{"password": 1234, "card": 4111111111111111}"#), call(r#"{ "room" : 1 }"#)];
    let mut messages: [Message; 1] =
        serde_json::from_value(json!([{"role": "assistant", "tool_calls": calls}])).unwrap();
    redactor.cleaner(&[]).unwrap().messages(&mut messages);
    let [first, second] = [0, 1].map(|index| &messages[0].tool_calls[index].function.arguments);
    assert!(first.starts_with(r#"{"password":"[secret]","card":"[card:"#), "{first}");
    assert_eq!(second, r#"{ "room" : 1 }"#);
}
