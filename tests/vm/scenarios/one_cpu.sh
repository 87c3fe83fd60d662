# shellcheck shell=sh
record trace -- sh -c 'getppid_loop 1000 500 >getppid_loop.out; sleeper 10 10000'
record sample --mode sample --duration 100ms
