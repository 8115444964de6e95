#!/bin/sh
# Runs /session/command in the guest, and leaves its exit status and the logs beside it for the host.
home=/data/home
mkdir -m 700 $home/images $home/bin
cp -as /host/tools $home
ln -s /host/tools/bin/kubectl /host/tools/bin/helm $home/bin
ln -s /host/images/* $home/images

wrap() {
    rm $home/tools/bin/$1
    printf '#!/bin/sh\n%s\nexec /host/tools/bin/%s "$@"\n' "$2" $1 >$home/tools/bin/$1
    chmod +x $home/tools/bin/$1
}
# Each page of a guest's process may be a mapping on the host, and Debian 12 allows a process only 65,530.
wrap kube-apiserver 'export GOMEMLIMIT=250MiB'
# The kubelet does not start without a clock speed, which user-mode Linux does not show.
sed 's/^bogomips/cpu MHz/' /proc/cpuinfo >/cpuinfo
wrap kubelet 'mount --bind /cpuinfo /proc/cpuinfo'

cd /src
export AOS_HOME=$home HOME=/root LANG=C.UTF-8 CI=true PATH=/src/.venv/bin:$PATH
echo "Linux $(uname -r), $(systemctl --version | head -n 1), $(stat -f -c %T /sys/fs/cgroup)"
sh /session/command
status=$?
cp -r $home/logs /session
dmesg >/session/kernel.log
sync
echo $status >/session/status
