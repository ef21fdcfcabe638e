"""The names under which `compare` shows its contenders."""

ONLINE = "online"
WALK_FORWARD = "walk-forward"
HINDSIGHT = "hindsight"
NO_CHANGE = "no change"
RIVER = "river"
