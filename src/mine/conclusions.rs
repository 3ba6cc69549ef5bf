//! Keeps each episode's conclusion in line with the judges' opinions and with people's labels.

use super::consensus::{consensus, opinion_setups};
use super::ranking::settle;
use super::weights::refit;
use crate::config::Config;
use crate::model::{Judged, Label, Mined};
use crate::plugin::{JudgeModel, Session};
use crate::store::{self, Reader, Record, Store};

const READER: Reader = Reader { name: "conclusions", tables: &[Judged::TABLE, Label::TABLE] };

#[derive(Clone, Copy)]
pub(super) struct Conclusions<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
}

impl Conclusions<'_> {
    /// It starts afresh each time, so a benched judge's word is taken back.
    pub fn conclude(self, mined: &mut Mined, panel: &[JudgeModel]) -> store::Result<()> {
        let judged =
            self.store.get::<Judged>(&mined.episode)?.filter(|judged| judged.last_call == mined.last_call);
        let setups = opinion_setups(self.config, &mined.agent, panel);
        (mined.panel, mined.doubt) = judged.map(|judged| consensus(&judged, &setups)).unwrap_or_default();
        settle(mined, self.store.get::<Label>(&mined.episode)?.map(|label| label.failed));
        Ok(())
    }

    /// Concludes again where an opinion or a label has changed, and fits the weights again. Gives how many
    /// agents have weights of their own.
    pub fn update(self) -> store::Result<usize> {
        let panel = self.session.qualified_judges()?;
        let config_setup = self.session.config_setup();
        let backlog = self.store.backlog(&READER, &(&config_setup, &panel))?;
        for earlier in backlog.records::<Mined>().1 {
            let earlier = earlier?;
            let mut mined = earlier.clone();
            self.conclude(&mut mined, &panel)?;
            if mined != earlier {
                self.store.put(&mined)?;
            }
        }
        backlog.finish_all()?;
        refit(self.store, self.config.split.max_source_share.get())
    }
}
