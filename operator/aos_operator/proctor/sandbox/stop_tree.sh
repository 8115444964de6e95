# Sends $signal to one command's processes and no others, and prints them. $number is the command, $found
# its waiting process if that still lives. A process belongs to it by parent, by session or by the mark in
# its environment; if $spare is set, only by parent.
# Each is frozen as it is found, so that it cannot fork out of reach before all are known.

is_marked() {
    [ -n "$number" ] || return 1
    while IFS= read -r variables || [ -n "$variables" ]; do
        case $variables in *"AOS_COMMAND=<$number>"*) return 0 ;; esac
    done <"$1/environ"
    return 1
}

exec 2>/dev/null
grew=yes
while [ -n "$grew" ]; do
    grew=
    for process in /proc/[0-9]*; do
        pid=${process#/proc/}
        case " $found " in *" $pid "*) continue ;; esac
        read -r stat <"$process/stat" || continue
        # After the name in brackets come the state, the parent, the group and the session.
        set -- ${stat##*) }
        case " $found " in
        *" $2 "*) ;;
        *" $4 "*) [ -z "$spare" ] || continue ;;
        *) [ -z "$spare" ] && is_marked "$process" || continue ;;
        esac
        kill -s STOP "$pid"
        found="$found $pid"
        grew=yes
    done
done
[ -z "$found" ] || kill -s "$signal" $found
echo $found
exit 0
