# shellcheck shell=bash
# The command line that scripts/kafka and scripts/postgres share. Each defines
# is_running, start, halt and destroy, which act on $port and $dir.

# shellcheck source=scripts/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# fail_with_log MESSAGE LOG
fail_with_log() {
	tail -n 40 "$2" >&2
	die "$1 (the end of $2 is above)"
}

daemon_main() {
	local name=${0##*/} action=${1:-}
	port=${2:-}
	if (($# != 2)) || [[ ! $action =~ ^(start|halt|stop)$ || ! $port =~ ^[1-9][0-9]{3,4}$ ]] || ((port < 1024 || port > 65534)); then
		cat >&2 <<-USAGE
			usage: scripts/$name start|halt|stop PORT    (PORT from 1024 to 65534)
			  start  run a server on 127.0.0.1:PORT and return once it answers
			  halt   shut it down and keep its data for a later start
			  stop   end it and delete its data
		USAGE
		exit 2
	fi

	dir=${CONNECTD_SERVERS_DIR:-${TMPDIR:-/tmp}}/connectd-$name-$port
	if [[ $action == start ]]; then
		[[ -d $dir ]] || mkdir -m 755 "$dir"
	elif [[ ! -d $dir ]]; then
		say "no server was started on port $port"
		return
	fi
	# The name is predictable and its parent may be open to all.
	[[ -O $dir && ! -L $dir ]] || die "$dir belongs to another user; choose another port"

	case $action in
	start) if is_running; then say "already running on port $port"; else start; fi ;;
	halt) if is_running; then halt; fi ;;
	stop)
		if is_running; then destroy; fi
		rm -rf "$dir"
		;;
	esac
}
