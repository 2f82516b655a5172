# shellcheck shell=bash
# Installs NVIDIA's cuda.h, against which the tables of calls and result codes are tested.
conda cuda-headers --no-deps cuda-cudart-dev_linux-64=13.2.75
