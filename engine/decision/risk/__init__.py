"""The risk controls. They override the policy, its schedule and the no-trade band."""
