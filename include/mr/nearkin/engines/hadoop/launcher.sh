# Hadoop starts this for each attempt, in the container's folder. The driver sets these above:
#   python        the interpreter
#   code_version  a digest of code.zip
#   failures      the HDFS folder for reports of failure, as a glob
#
# Java waits for ever for a task that dies before it connects, and ends the container as soon as the
# connection drops. So this script connects, lends Python the socket, and holds it until any failure is reported.
exec 3<>"/dev/tcp/127.0.0.1/$(printenv mapreduce.pipes.command.port)"
# Its name has dots, so a Python that is wrapped in a POSIX shell script would never see it.
NEARKIN_SECRET_FILE=$(printenv hadoop.pipes.shared.secret.location)
export NEARKIN_SECRET_FILE

# Without Kerberos a container may run as the NodeManager's user; its files must belong to the job's.
export HADOOP_USER_NAME=$USER
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONFAULTHANDLER=1 PYTHONUTF8=1
# YARN checks virtual memory too. Arrow's own allocator reserves 1 GiB of it, and glibc's 64 MiB a thread.
export ARROW_DEFAULT_MEMORY_POOL=system MALLOC_ARENA_MAX=2 TOKIO_WORKER_THREADS=2
# Otherwise each block's arrays go back to the system, and the next block faults them in page by page.
export MALLOC_MMAP_THRESHOLD_=$((32 << 20)) MALLOC_TRIM_THRESHOLD_=$((64 << 20))

run() {
    if ! command -v "$python" >/dev/null; then
        echo "This node has no $python. Under [hadoop], set python to the nodes' Python, or archive to a packed one." >&2
        return 127
    fi
    # This folder is the user's own, and YARN keeps it between jobs. So a node compiles the code and its kernels once.
    local kept=${LOCAL_USER_DIRS:-$PWD} fresh
    kept=${kept%%,*}/nearkin/$code_version
    if [ ! -d "$kept" ]; then
        mkdir -p "${kept%/*}" && fresh=$(mktemp -d "$kept.XXXXXX") && "$python" -m zipfile -e code.zip "$fresh" || return
        mv -T "$fresh" "$kept" 2>/dev/null || rm -r "$fresh"
    fi
    PYTHONPATH=$kept NUMBA_CACHE_DIR=${kept%/*} "$python" -m nearkin.engines.hadoop.task
}

run 2>python.log
status=$?
cat python.log >&2
[ $status = 0 ] && exit

# Python may be what is missing, so Java delivers the report.
report=$CONTAINER_ID.$status
if [ $status = 65 ] && [ -f bad-input ]; then
    mv bad-input "$report"
else
    { echo "$CONTAINER_ID on $NM_HOST ended with status $status." && tail -c 16000 python.log; } >"$report"
fi
"$JAVA_HOME/bin/java" -Xmx128m -XX:TieredStopAtLevel=1 org.apache.hadoop.fs.FsShell \
    -conf job.xml -put "$report" "$failures"
exit $status
