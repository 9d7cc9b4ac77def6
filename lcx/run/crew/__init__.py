"""The other processes of a run on several devices.

The process that runs the command is rank 0, and leads. For each run it posts an order on a board, and hosts fork the
other ranks to carry it out. Without torchrun or Slurm, the leader is the only host.
"""
