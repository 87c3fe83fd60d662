# shellcheck shell=sh
# PostgreSQL on a Unix socket, with a backend from before the recording and one from during it.

programs=$(dirname "$(find /usr/lib/postgresql -name initdb | sort -V | tail -n 1)")
mkdir server
chown postgres server
as_postgres() {
  setpriv --reuid postgres --regid postgres --clear-groups "$@"
}
ask() {
  "$programs/psql" -h "$PWD/server" -U postgres -d "$1" -Atqc "$2"
}

as_postgres "$programs/initdb" --no-sync --auth trust -D server/data >initdb.log
helper setpriv --reuid postgres --regid postgres --clear-groups taskset -c "$CPU" \
  "$programs/postgres" -D server/data -k "$PWD/server" -c listen_addresses= 2>server.log
server=$!
await ask postgres "select 'pid=$server'" >pids.out 2>/dev/null

mkfifo queries
"$programs/psql" -h "$PWD/server" -U postgres -d postgres -Atq <queries >>pids.out &
client=$!
exec 3>queries
echo "select 'early_pid=' || pg_backend_pid();" >&3
await grep -q early_pid pids.out

start trace --pid $server --signals sched 3>&-
ask template1 "select 'late_pid=' || pg_backend_pid() from pg_sleep(0.3)" >>pids.out
finish trace TERM
exec 3>&-
wait $client
