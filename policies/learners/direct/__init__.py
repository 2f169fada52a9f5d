"""Direct reinforcement: learning by the gradient of a whole portfolio's ratio after costs."""
