"""Starting the processes of a run, on this machine or through Slurm."""
