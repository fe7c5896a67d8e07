"""Observations that no agent can act on. Compiled code cannot raise, so it reports them as numbers."""

OUTSIDE_SPACE, NO_LEGAL_ACTION = 1, 2
CAUSES = {
    OUTSIDE_SPACE: "the environment gave an observation outside its Discrete or MultiDiscrete space",
    NO_LEGAL_ACTION: "the environment gave an action_mask with no legal action, in an episode that had not ended",
}
