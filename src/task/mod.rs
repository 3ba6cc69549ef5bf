//! From sources to a batch: making tasks, checking them, calibrating them and curating them.

mod anchors;
mod assembly;
mod calibration;
mod checks;
mod copies;
mod curation;
mod documents;
mod holds;
mod methods;
mod mixing;
mod pilots;
mod porting;
mod prompt_template;
mod ranking;
mod source_tasks;
mod strikes;
mod synthesis;
mod tables;
mod variants;
mod votes;

pub use anchors::{AnchorMaker, Kinds};
pub use calibration::{CalibrateReport, Calibrator, Precision};
pub use copies::Originals;
pub use curation::{BatchOutcome, CurateReport, CuratedTarget, Curator};
pub use holds::{Hold, Holds};
pub use methods::Methods;
pub use pilots::{PilotWait, failed_its_pilot};
pub use strikes::{restore, strike, tasks_of_lesson};
pub use synthesis::{SynthesisPass, SynthesizeReport, Synthesizer};
pub use tables::{SourcesWithoutTasks, TablesReport};
