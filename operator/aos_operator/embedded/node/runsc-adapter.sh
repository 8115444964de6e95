#!/bin/bash
# Lets containerd's shim for runc drive runsc. Debian does not package gVisor's own shim.
#
# That shim takes the end of the process in a container's pid file for the container's, and passes the
# container's output to `create`. Under gVisor only a pod's first container has a process on the node, and the
# others get their output from `start`. So each of those gets a stand-in process, which starts the container
# when it is told to, waits for it, and exits as it did.
set -u
runsc=(runsc)
while [[ ${1-} == --* && $# -gt 2 ]]; do
    runsc+=("$1" "$2")
    shift 2
done
id=${*: -1}
state=/run/runsc-adapter/$id

stand_in() {
    read -r <&3
    "${runsc[@]}" start "$id" 3<&- 4<&-
    local status=$?
    echo $status >&4
    ((status == 0)) || exit 128
    exec <&- >/dev/null 2>&1
    # A container whose pod was killed has no status.
    [[ $("${runsc[@]}" wait "$id") =~ \"exitStatus\":\ ([0-9]+) ]] || exit 137
    exit "${BASH_REMATCH[1]}"
}

create() {
    [[ " $* " =~ \ --bundle\ (.+)\ --pid-file\ (.+/init\.pid)\  ]] || exit 1
    local bundle=${BASH_REMATCH[1]} pid_file=${BASH_REMATCH[2]}
    "${runsc[@]}" "$@" || exit
    mkdir -p "$state"
    cp "$pid_file" "$state/pid"
    grep -q '"io.kubernetes.cri.container-type":"container"' "$bundle/config.json" || exit 0
    mkfifo "$state/start" "$state/started"
    stand_in <&0 3<>"$state/start" 4<>"$state/started" &
    # The shim learns of a kill for memory from this process's cgroup, so that must be the pod's.
    local cgroup
    cgroup=$(sed -n 's|^[0-9]*:memory:|memory|p; s|^0::||p' "/proc/$(<"$pid_file")/cgroup" | head -n 1)
    echo $! >"/sys/fs/cgroup/$cgroup/cgroup.procs"
    echo -n $! | tee "$state/pid" >"$pid_file"
}

start() {
    local status
    if [[ -p $state/start ]]; then
        exec 3<>"$state/start" 4<>"$state/started"
        echo >&3
        read -r -t 120 status <&4 && ((status == 0))
    else
        # Debian's runsc takes a pod's network for the host's if it shows settings that recent kernels add.
        unshare --mount sh -c 'nsenter --net --target "$0" mount -t tmpfs tmpfs /proc/sys/net/core && exec "$@"' \
            "$(<"$state/pid")" "${runsc[@]}" start "$id"
    fi
}

# runsc does not signal such a container.
end_if_never_started() {
    [[ -e $state/pid && ! -e $state/running ]] && kill -KILL "$(<"$state/pid")" && rm "$state/pid"
}

case ${1-} in
create)
    create "$@"
    ;;
start)
    start && touch "$state/running"
    ;;
kill)
    state=/run/runsc-adapter/${*: -2:1} # The last argument is the signal.
    end_if_never_started || "${runsc[@]}" "$@" && exit
    # The shim knows only runc's words for a container that has already ended.
    "${runsc[@]}" state "${*: -2:1}" | grep -q '"status": "running"' || echo "container not running" >&2
    exit 1
    ;;
delete)
    end_if_never_started
    rm -rf "$state"
    exec "${runsc[@]}" "$@"
    ;;
*)
    exec "${runsc[@]}" "$@"
    ;;
esac
