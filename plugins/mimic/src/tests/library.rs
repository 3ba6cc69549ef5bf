use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{fit, script};

/// The real tools, and the conversation with them so far.
pub struct Library {
    loans: BTreeMap<String, Value>,
    pub lines: Vec<String>,
}

impl Library {
    /// A reader with one loan, whose id is `loan-NUMBER`.
    pub fn of_reader(number: u64) -> Self {
        let id = format!("loan-{number}");
        let fees: Vec<_> = (0..=number % 3)
            .map(|at| json!({"card": format!("c{number}{at}"), "cents": 7 * number + at + 1}))
            .collect();
        let loan = json!({
            "loan": id, "title": format!("Book {number}"), "state": "out", "days": 10 + number % 7,
            "branch": format!("branch{}", number % 5), "fees": fees,
        });
        Self { lines: vec![format!("user: It is about {id}.")], loans: [(id, loan)].into() }
    }

    pub fn call(&mut self, call: &str) -> String {
        let (tool, arguments) = call.split_once(' ').unwrap();
        let result = self.run(tool, &serde_json::from_str(arguments).unwrap());
        self.lines.extend([format!("call: {call}"), format!("tool: {result}")]);
        result
    }

    fn run(&mut self, tool: &str, arguments: &Value) -> String {
        let id = arguments["loan"].as_str().unwrap();
        let Some(loan) = self.loans.get_mut(id) else { return format!("Error: there is no {id} on file") };
        match tool {
            "get_loan" => {}
            "extend_loan" if loan["state"] == "back" => return "Error: the book is back".into(),
            "extend_loan" => {
                loan["days"] = json!(loan["days"].as_u64().unwrap() + arguments["by"].as_u64().unwrap())
            }
            "close_loan" if loan["state"] == "back" => return "Error: the book is back".into(),
            "close_loan" => {
                let fees = loan["fees"].as_array_mut().unwrap();
                let waive =
                    |fee: &Value| json!({"card": fee["card"], "cents": -fee["cents"].as_i64().unwrap()});
                fees.extend(fees.iter().map(waive).collect::<Vec<_>>());
                loan["state"] = json!("back");
            }
            _ => {
                loan["branch"] = arguments["to"].clone();
                return format!("Moved {id} to {}.", arguments["to"].as_str().unwrap());
            }
        }
        loan.to_string()
    }
}

pub fn random_call(random: &mut fastrand::Rng, number: u64) -> String {
    let loan = format!("loan-{}", if random.u8(..10) == 0 { number + 5000 } else { number });
    match random.u8(..7) {
        0..3 => format!("get_loan {}", json!({"loan": loan})),
        3 | 4 => format!("extend_loan {}", json!({"loan": loan, "by": random.u8(1..30)})),
        5 => format!("move_loan {}", json!({"loan": loan, "to": format!("annex{}", random.u8(..))})),
        _ => format!("close_loan {}", json!({"loan": loan})),
    }
}

/// Fitted on readers 100 to 159.
pub fn world() -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let visit = |number| {
        let mut library = Library::of_reader(number);
        library.call(&format!("get_loan {}", json!({"loan": format!("loan-{number}")})));
        (0..6).for_each(|_| drop(library.call(&random_call(&mut random, number))));
        script(&library.lines)
    };
    fit((100..160).map(visit).collect())
}
