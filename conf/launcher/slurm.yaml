_about_:
  summary: Submits runs, grids and sweep workers to Slurm, and requeues those that are cut short

partition: null  # the Slurm partition; null uses the cluster's default
account: null  # the Slurm account to charge; null uses your default
time: "04:00:00"  # the time limit of one attempt; a bare number means seconds
attempts: 10  # the job is not requeued after this many attempts have run out of time
notice: 120  # seconds before the time limit at which the run saves and stops
cpus_per_device: 4  # CPU cores to request for each device
memory: null  # the memory to request on each node, such as 64G; null uses the cluster's default
gpu_type: null  # the type of GPU to request, such as h100; null takes any, and trainer.accelerator=cpu requests none
sbatch: {}  # any other options of sbatch, as in +launcher.sbatch.qos=high
wait: true  # whether the command waits for the jobs to end; false returns once they are queued
