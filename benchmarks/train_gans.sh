#!/bin/sh
# Trains the GANs that benchmarks/gan-*.toml compare, into runs/gans. An interrupted run resumes.
# Usage: benchmarks/train_gans.sh [RUN_NAME...]    Without arguments, it trains all of them.
set -eu

train_gan() {
    output_directory="runs/gans/$1"
    step_count=$2
    shift 2
    earguard train gan "$EARGUARD_DATA/train.jsonl" --out "$output_directory" --steps "$step_count" "$@"
}

[ $# -gt 0 ] || set -- a-gan ccd-gan cd-gan sd-gan rsd-gan short no-regulariser no-rooms paper
for run_name; do
    case $run_name in
        rsd-gan) train_gan "$run_name" 16000 ;;
        short) train_gan "$run_name" 4000 ;;
        no-*) train_gan "$run_name" 4000 --without "${run_name#no-}" ;;
        paper) train_gan "$run_name" 2000 --paper || true ;; # Mode collapse is a valid result of this run.
        *) train_gan "$run_name" 4000 --with "$run_name" ;;
    esac
done
