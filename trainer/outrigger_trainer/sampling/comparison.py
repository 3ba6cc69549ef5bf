"""Has a judge rank a group's rollouts where the criteria cannot tell them apart."""

from collections.abc import Sequence

from outrigger_trainer.admin_client import AdminClient, ScoredRollout

MAX_COMPARED = 16


class Comparison:
    def __init__(self, admin: AdminClient) -> None:
        self._admin = admin
        self.ranked = 0
        self.fallbacks = 0

    def rewards(self, group: Sequence[ScoredRollout]) -> list[float | None]:
        """The judge's rewards if the group ties, and otherwise the plain ones."""
        plain = [rollout.reward for rollout in group]
        # An unscored rollout may have broken a rule, so it never competes with a scored one.
        compared = [rollout for rollout in group if rollout.reward is not None] or group
        # Equal rewards are not enough: of two that fail, only one may have broken a rule.
        if len(compared) < 2 or len({rollout.scores for rollout in compared}) > 1:
            return plain

        ids = [rollout.id for rollout in compared]
        ranks = self._admin.compare(ids)
        # The two kinds of reward have different scales, so a group takes one kind whole.
        if ranks is None or None in ranks:
            self.fallbacks += 1
            return plain
        self.ranked += 1
        by_id = dict(zip(ids, ranks, strict=True))
        return [by_id.get(rollout.id) for rollout in group]
