"""Opening and running a policy file. Nothing here imports torch unless TorchScript is asked for."""
