_about_:
  summary: Submits runs, grids and sweep workers to Slurm, and requeues those that are cut short

partition: null
account: null
time: "04:00:00"  # of one attempt
attempts: 10  # after so many have run out of time, the job is not requeued
notice: 120  # seconds before the limit at which the run saves and stops
cpus_per_device: 4
memory: null  # of a node, such as 64G
gpu_type: null  # GPUs are asked for unless trainer.accelerator=cpu
sbatch: {}  # any other options of sbatch: +launcher.sbatch.qos=high
wait: true  # false returns once the jobs are queued
