#!/usr/bin/env bash
#SBATCH --requeue
#SBATCH --open-mode=append
# sbatch [SBATCH-OPTION...] job.sbatch COMMAND...
# Runs COMMAND on every rank under Stallwatch. When one rank fails, it terminates the others, prints the
# job report, and preserves the exit code. After a stall (81) or a node fault (84), it requeues the job
# up to MOST_REQUEUES times (default: 2).
# Set Stallwatch's options as environment variables, such as STALLWATCH_TIMEOUT=10m.
set -u
examples=${EXAMPLES:-$(dirname "$(readlink -f "$(command -v stallwatch)")")/../examples}/slurm
export STALLWATCH_KILL_AFTER=${STALLWATCH_KILL_AFTER:-5m}
export STALLWATCH_ON_INCIDENT=${STALLWATCH_ON_INCIDENT:-$examples/comment}

# One task of an array has the whole array's id as its SLURM_JOB_ID, and requeueing that id would affect every task.
job=$SLURM_JOB_ID
[[ -z ${SLURM_ARRAY_JOB_ID:-} ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID

# Handle SIGTERM (time limit or scancel), so that the job report is still printed.
cancelled=
trap 'cancelled=yes' TERM

# In Slurm 22.05 and 23.02, srun does not inherit --cpus-per-task from sbatch.
[[ -z ${SLURM_CPUS_PER_TASK:-} ]] || export SRUN_CPUS_PER_TASK=${SRUN_CPUS_PER_TASK:-$SLURM_CPUS_PER_TASK}

# With --kill-on-bad-exit, srun returns the exit code of the ranks that it killed, not of the rank that failed.
codes=$(mktemp -d "$PWD/.exit-codes-$job-XXXX") || exit
srun --kill-on-bad-exit "$examples/rank" "$codes" stallwatch run -- "$@"
code=$?
first_code='' first_task=''
[[ ! -s $codes/first ]] || read -r first_code first_task <"$codes/first"
for cause in 83 82 84 81 "$first_code"; do
  [[ -n $cause && -e $codes/$cause ]] && code=$cause && break
done
rm -rf "$codes"
((code != 0)) || exit 0

ended_first=''
if [[ ! $cancelled ]]; then
  # Exit code 143 results from Slurm's SIGTERM, so it does not identify the failed task.
  [[ ! $first_task || $first_code == 143 ]] || ended_first=--ended-first=$first_task:$first_code
  # Flight records are node-local, and are the only evidence of a rank that terminated abnormally.
  (
    # This step has one task on each node and no GPU. srun would inherit the job's task layout and GPU
    # request from these variables, and it rejects some of them together with --ntasks-per-node.
    unset "${!SLURM_NTASKS_PER_@}" "${!SLURM_GPU@}" "${!SLURM_TRES_@}" SLURM_{CPUS,MEM}_PER_GPU {SLURM,SRUN}_CPUS_PER_TASK
    timeout 60 srun --quiet --overlap --mpi=none --kill-on-bad-exit=0 --gres=none --nodes="$SLURM_JOB_NUM_NODES" \
      --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 stallwatch report --job "$job" --save
  )
fi
stallwatch report --job "$job" --last ${ended_first:+"$ended_first"} >&2

if [[ ! $cancelled && $code == 8[14] ]] && ((${SLURM_RESTART_COUNT:-0} < ${MOST_REQUEUES:-2})); then
  echo "exit code $code: requeueing" >&2
  scontrol requeue "$job"
fi
exit "$code"
