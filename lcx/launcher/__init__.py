"""Starting the processes of a run, on this machine, under torchrun or through Slurm.

The process that runs the command is rank 0, and the other ranks are its workers. It posts each run on a key-value
store (`rank_zero.py`). As in torch.distributed.elastic, an agent on each node starts the workers and ends them
(`agent.py`). So grids, sweeps and `lcx.launch` know nothing of ranks.
"""
