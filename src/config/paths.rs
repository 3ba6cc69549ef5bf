//! A relative path in the config starts from the file's folder.

use std::path::Path;

use super::Config;

impl Config {
    pub(super) fn anchor_paths(&mut self, folder: &Path) {
        let paths = (self.plugin.values_mut().filter_map(|table| table.path.as_mut()))
            .chain(self.tokens.values_mut().filter_map(|token| token.file.as_mut()))
            .chain(self.train.chat_template.as_mut())
            .chain(self.gate.eval_sets.values_mut().map(|set| &mut set.path))
            .chain(self.documents.values_mut().map(|table| &mut table.folder))
            .chain(self.repositories.values_mut().map(|table| &mut table.path));
        paths.filter(|path| !path.as_os_str().is_empty()).for_each(|path| *path = folder.join(&path));

        // Without the dots, a folder could not be told from a name on Hugging Face.
        let is_relative = |weights: &&mut String| weights.starts_with("./") || weights.starts_with("../");
        for weights in self.train.weights.values_mut().filter(is_relative) {
            *weights = folder.join(weights.trim_start_matches("./")).to_string_lossy().into();
        }

        let own = self
            .upstreams
            .values_mut()
            .map(|it| &mut it.adapters)
            .chain(self.rollouts.server.iter_mut().map(|it| &mut it.adapters));
        let mut adapters = Vec::from_iter(own.flatten().chain([&mut self.adapters]));
        adapters.iter_mut().filter_map(|it| it.presets.as_mut()).for_each(|path| *path = folder.join(&path));
        // A test runs in a scratch folder, where a relative path would name a program that the reply can rewrite.
        let commands = (adapters.into_iter())
            .flat_map(|adapters| [&mut adapters.load_command, &mut adapters.unload_command])
            .chain(self.programs.values_mut().map(|table| &mut table.command))
            .chain(self.repositories.values_mut().map(|table| &mut table.test_command));
        for program in commands.filter_map(|words| words.first_mut()).filter(|program| program.contains('/'))
        {
            *program = folder.join(&program).to_string_lossy().into();
        }
    }
}
