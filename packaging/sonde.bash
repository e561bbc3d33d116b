# Completion for bash. Commands and options come from sonde's own help.
# shellcheck shell=bash disable=SC2207

_sonde_words() {
	COMPREPLY=($(compgen -W "$1" -- "${COMP_WORDS[COMP_CWORD]}"))
}

_sonde_options() {
	"$1" "$2" --help 2>&1 | grep -oE '^ +(-., )?--[a-z-]+| --vs' | grep -oE -- '--.*' | sort -u
	echo --help
}

_sonde() {
	local sonde=${COMP_WORDS[0]} command=${COMP_WORDS[1]} word=${COMP_WORDS[COMP_CWORD]} at
	if ((COMP_CWORD == 1)); then
		_sonde_words "$("$sonde" --help | sed -n '/^Commands:/,$s/^  \([a-z]*\) .*/\1/p')"
		return
	fi
	for ((at = 2; at < COMP_CWORD; at++)); do
		[[ ${COMP_WORDS[at]} == -- && $command =~ ^(record|stat|top)$ ]] || continue
		if declare -F _command_offset >/dev/null; then
			_command_offset $((at + 1))
		elif ((at + 1 == COMP_CWORD)); then
			COMPREPLY=($(compgen -c -- "$word"))
		fi
		return
	done
	case $command:${COMP_WORDS[COMP_CWORD - 1]} in
	export:--format) _sonde_words "html svg folded pprof speedscope gecko mlpd" ;;
	diff:--format) _sonde_words "text json markdown svg" ;;
	coverage:--format) _sonde_words "text json lcov cobertura" ;;
	export:--by) _sonde_words "module region" ;;
	report:--by) _sonde_words "module process region thread" ;;
	*:--engine) _sonde_words "auto agent ring" ;;
	*:--event) _sonde_words "alloc objects live peak lock exception" ;;
	*:--sections) _sonde_words "alloc call monitor exception gc heapshot metadata counters all" ;;
	*:--sort) _sonde_words "self total" ;;
	*:--state) _sonde_words "running runnable blocked on-cpu off-cpu" ;;
	*:-e | *:--events) _sonde_words "$("$sonde" events | sed -n 's/^  \([^ ][^ ]*\).*/\1/p')" ;;
	*:-p | *:--pid) _sonde_words "$(cd /proc && echo [0-9]*)" ;;
	top:*) [[ $word != -* ]] || _sonde_words "--native $(_sonde_options "$sonde" record | grep -v -- --output)" ;;
	*) [[ $word != -* ]] || _sonde_words "$(_sonde_options "$sonde" "$command")" ;;
	esac
}

complete -o default -F _sonde sonde
