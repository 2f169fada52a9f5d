"""The kernels of the action types. Each turns an action into the holdings that it wants."""
