# The sandbox's main process. It reads "NUMBER VERB" from the proctor and answers "NUMBER ...".
# Sampling and stopping use only built-in commands, so they work when nothing more can be forked.

exec 3</aos/requests 4>/aos/replies

cgroup=/sys/fs/cgroup
if [ -r $cgroup/cpu.stat ] && [ -r $cgroup/memory.stat ]; then
    readings=cgroup-v2
elif [ -r $cgroup/cpuacct/cpuacct.usage ] && [ -r $cgroup/memory/memory.stat ]; then
    readings=cgroup-v1
else
    readings=none
fi

# Where the image has the tools: a session of its own keeps one command's `kill 0` from the others,
# and SIGINT, which a shell ignores in background jobs, works again.
launcher=
env --default-signal=INT,QUIT /bin/sh -c : 2>/dev/null && launcher="env --default-signal=INT,QUIT"
setsid /bin/sh -c : 2>/dev/null && launcher="$launcher setsid"

# Answers with nanoseconds of CPU, anonymous bytes, shared bytes and OOM kills.
# CPU is read last, closest to the time that the proctor puts on the sample.
sample() {
    cpu=0 anonymous=0 shared=0 kills=0
    case $readings in
    cgroup-v2) set -- $cgroup/memory.stat $cgroup/memory.events $cgroup/cpu.stat ;;
    cgroup-v1) set -- $cgroup/memory/memory.stat $cgroup/memory/memory.oom_control ;;
    none) set -- ;;
    esac
    for file; do
        while read -r key value; do
            case $readings:$key in
            cgroup-v2:anon | cgroup-v1:total_rss) anonymous=$value ;;
            cgroup-v2:shmem | cgroup-v1:total_shmem) shared=$value ;;
            *:oom_kill) kills=$value ;;
            *:usage_usec) cpu=${value}000 ;;
            esac
        done <"$file"
    done
    [ $readings != cgroup-v1 ] || read -r cpu <$cgroup/cpuacct/cpuacct.usage
    echo "$number $cpu $anonymous $shared $kills" >&4
}

# The pipes are opened before the fork, so the proctor sees them close even if the command is killed
# at once. Answers with the process that waits for the command.
run() {
    {
        (
            exec 3<&- 4>&-
            if [ "$verb" = chore ]; then
                # The proctor's own errands are on a task's clock, and starting a program takes milliseconds.
                (. "/aos/commands/$number/script") 5>&-
            else
                AOS_COMMAND="<$number>" $launcher /bin/sh "/aos/commands/$number/script" 5>&-
            fi
            echo $? >&5
        ) </dev/null 2>&1 &
    } 5>"/aos/commands/$number/status" >"/aos/commands/$number/output"
    echo "$number $!" >&4
}

echo "0 $readings" >&4
while read -r number verb <&3; do
    case $verb in
    run | chore) run ;;
    sample) sample ;;
    stop-all)
        kill -s KILL -- -1 2>/dev/null
        echo "$number" >&4
        ;;
    esac
    # Reaps what has ended, orphans included.
    jobs >/dev/null
done
