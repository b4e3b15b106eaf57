# shellcheck shell=bash
# What runs around the program of a JSDL job. Its line declares things with the jsdl_ functions, and ends with
# jsdl_launch. _in_place and _is_mpi are set before this. Only bash, coreutils, findutils and util-linux are used.
#
# Streams and staged files lie in $_work, a folder that is made for the task; a task that is "apart" also runs there.
# The ranks of an MPI program on one machine share it, and one process, the keeper, fills and empties it. On the first
# machine that is this line again, around mpirun: $1 says whether there are others, and mpirun's command follows.
# Elsewhere it is the first rank.
: "${_in_place:=0}" "${_is_mpi:=0}"
export -n FALLOW_JSDL FALLOW_JSDL_SCRATCH
_top=$PWD _home=$PWD _apart='' _task='' _stdin='' _stdout='' _stderr=''
_ins=() _sources=() _outs=() _deleted=() _tokens=() _shared=() _limits=() _axes=() _values=()
_rank=0 _keeper=1 _n_here=1 _spread=${1-0} _mpirun=("${@:2}") _scratch=${FALLOW_JSDL_SCRATCH-}
_is_rank=$((_is_mpi && $# == 0))
if ((_is_rank)); then
    _rank=$OMPI_COMM_WORLD_RANK _n_here=$OMPI_COMM_WORLD_LOCAL_SIZE _spread=1
    _keeper=$((OMPI_COMM_WORLD_LOCAL_RANK == 0 && ${#_scratch} == 0))
fi
declare -A _before _brought

jsdl_apart() { _apart=1 _task=${1-}; }
jsdl_values() { _axes+=($#) _values+=("$@"); }
jsdl_folder() { _home=$(_absolute "$1"); }
jsdl_share() { _shared+=("$1"); }
jsdl_in() { _ins+=("$@") _sources+=("$3"); }
jsdl_out() { _outs+=("$@") _deleted+=("$2"); }
jsdl_delete() { _deleted+=("$1"); }
jsdl_token() { _tokens+=("$@") _deleted+=("$1"); }
jsdl_limit() { _limits+=("--$1=$2"); }
jsdl_stdin() { _stdin=$1; }
jsdl_stdout() { _stdout=$1; }
jsdl_stderr() { _stderr=$1; }

_say() { printf 'fallow: %s\n' "$*" >&2; }
_exists() { [[ -e $1 || -L $1 ]]; }
_absolute() { if [[ $1 == /* ]]; then printf %s "$1"; else printf %s "$_top/$1"; fi; }
_make_parent() { [[ -d ${1%/*}/ ]] || mkdir -p -- "${1%/*}"; }

# Links are followed, so that no write to the copy reaches the original.
_copy() {
    _make_parent "$2" && cp -RLT --reflink=auto --preserve=mode,timestamps -- "$1" "$2" && chmod -R u+w -- "$2"
}

_link() { _make_parent "$2" && ln -sT -- "$1" "$2"; }

# Calls $1 with each entry of the folder $2, and the same name in $3.
_each_entry() {
    local name
    while IFS= read -rd '' name; do
        $1 "$2/$name" "$3/$name" || return 1
    done < <(find "$2/" -mindepth 1 -maxdepth 1 -printf '%P\0')
}

# Has $1 make at $3 whatever it lacks of $2.
_merge() {
    if ! _exists "$3"; then
        "$@"
    elif [[ -d $2 && -d $3 && ! $2 -ef $3 ]]; then
        _each_entry "_merge $1" "$2" "$3"
    fi
}

# ---- Before the program

_stage_in() {
    local from to=$_work/$3
    from=$(_absolute "$2")
    if [[ $1 == append && -e $to ]]; then
        cat -- "$from" >> "$to"
    elif [[ $1 != dontOverwrite || ! -e $to ]]; then
        _copy "$from" "$to"
    fi
}

# Copies what a word names at home, or makes the folder that it would be written in.
_bring() {
    local name=${1#./}
    name=${name%/}
    [[ -z $name || /$name/ == *//* || /$name/ == */./* || /$name/ == */../* ]] && return
    [[ ${_brought[$name]-} ]] && return
    _brought[$name]=1
    if [[ -f $_home/$name || -d $_home/$name ]]; then
        _merge _copy "$_home/$name" "$_work/$name"
    elif [[ $name == */* && -d $_home/${name%/*} ]]; then
        _make_parent "$_work/$name"
    fi
}

# In two passes, so that no value is taken for a token.
_fill_tokens() {
    local i text
    local -A texts
    for ((i = 0; i < ${#_tokens[@]}; i += 3)); do
        local name=${_tokens[i]}
        _bring "$name"
        if [[ -z ${texts[$name]+set} ]]; then
            if [[ ! -f $_work/$name ]] || IFS= read -rd '' text < "$_work/$name"; then
                _say "the TemplateFile $name is missing, or is not text. Stage in one that is."
                return 1
            fi
            texts[$name]=$text
        fi
        printf -v text '\1%*s\2' "$i" ''
        texts[$name]=${texts[$name]//"${_tokens[i + 1]}"/"${text// /$'\3'}"}
    done
    for ((i = 0; i < ${#_tokens[@]}; i += 3)); do
        name=${_tokens[i]}
        printf -v text '\1%*s\2' "$i" ''
        texts[$name]=${texts[$name]//"${text// /$'\3'}"/"${_tokens[i + 2]}"}
        printf %s "${texts[$name]}" > "$_work/$name" || return
    done
}

_list() { find "$_work" -mindepth 1 ! -type d -printf '%s %T@ %i\0%P\0'; }

_prepare() {
    local i word part parts stamp name
    for ((i = 0; i < ${#_ins[@]}; i += 3)); do _stage_in "${_ins[@]:i:3}" || return; done
    _fill_tokens || return
    for name in "$_stdout" "$_stderr"; do
        [[ -z $name || $name == /* ]] && continue
        _make_parent "$_work/$name" && : > "$_work/$name" || return
    done
    # Links come after all that writes, which could otherwise follow one.
    for word in "${_shared[@]}"; do
        while IFS= read -r name; do
            [[ $name == /* || /$name/ == */../* ]] || _merge _link "$_top/$name" "$_work/$name" || return
        done < <(if [[ $word == . ]]; then compgen -G '*'; else compgen -G "${word%/}"; fi)
    done
    for word in ${_apart:+"$@" "$_stdin"}; do
        IFS=$' \t\n|&;<>()`\'"=,:' read -rd '' -a parts <<< "$word"
        for part in "$word" "${word#*=}" "${parts[@]}"; do _bring "$part" || return; done
    done
    # Staging carries no permissions in JSDL.
    for word; do [[ $word == *=* ]] || break; done
    [[ $word != /* && -f $_work/$word && ! -x $_work/$word ]] && chmod u+x -- "$_work/$word"
    while IFS= read -rd '' stamp && IFS= read -rd '' name; do _before[$name]=$stamp; done < <(_list)
}

# ---- After it. This runs in a trap, where a bare `return` would give the program's status.

# On a pool, delivery keeps the file that a result replaces. In place, that is done here.
_land() {
    local from=$1 to=$2
    if [[ -d $from && ! -L $from ]]; then
        mkdir -p -- "$to" && _each_entry _land "$from" "$to"
        return $?
    fi
    if [[ -e $to && ! -f $to ]]; then
        _say "${to#"$_top"/} is in a result's way, and is no file. Move it, or name another Target."
        return 1
    fi
    _make_parent "$to" || return 1
    local copy=$_scratch/landing how=--force
    # A hard link saves a copy, but two results must not be one file.
    [[ $from == "$_work"/* && $(stat -c %h -- "$from") == 1 ]] && ln -PfT -- "$from" "$copy" 2> /dev/null ||
        cp -PpT --remove-destination -- "$from" "$copy" || return 1
    if ((_in_place)); then
        how=--backup=numbered
        _exists "$to" && _say "${to#"$_top"/} is replaced; the old one is kept beside it, as ${to##*/}.~N~."
    fi
    mv -T "$how" -- "$copy" "$to"
}

_stage_out() {
    local from=$_work/$2 to
    to=$(_absolute "$3")
    if ! [[ -e $from ]]; then
        # Another machine's ranks may have written it.
        ((_spread)) && return 0
        _say "the program left no $2 to stage out. Check that FileName."
        return 1
    fi
    ((_is_rank)) && [[ $2 == "$_stdout" || $2 == "$_stderr" ]] && return 0
    [[ -L $from ]] && from=$(realpath -- "$from")
    [[ -d $to && ! -d $from ]] && to+=/${2##*/}
    if [[ $1 == append ]]; then
        _make_parent "$to" && { flock 1 && cat -- "$from"; } >> "$to"
    elif [[ $1 == dontOverwrite ]] && _exists "$to"; then
        _say "$3 exists and is not to be overwritten, so the result is $3.new."
        _land "$from" "$to.new"
    else
        _land "$from" "$to"
    fi
}

# Whether a name holds one of this task's values from each axis, and so is no other task's.
_is_own() {
    local count value first=0
    for count in "${_axes[@]}"; do
        for value in "${_values[@]:first:count}"; do
            [[ $value && $1 == *"$value"* ]] && first=$((first + count)) && continue 2
        done
        return 1
    done
}

_finish() {
    local i stamp name gone ending failed=0 kept=0
    for ((i = 0; i < ${#_outs[@]}; i += 3)); do
        _stage_out "${_outs[@]:i:3}" && continue
        failed=1
        [[ -e $_work/${_outs[i + 1]} ]] && kept=1
    done
    while IFS= read -rd '' stamp && IFS= read -rd '' name; do
        [[ ${_before[$name]-} == "$stamp" ]] && continue
        for gone in "${_deleted[@]}"; do [[ $name/ == "$gone"/* ]] && continue 2; done
        for gone in "${_sources[@]}"; do [[ $name/ == "$gone"/* && ${_before[$name]-} ]] && continue 2; done
        if _is_own "$name"; then ending=''; else ending=.task-$_task; fi
        _land "$_work/$name" "$_home/$name$ending" || failed=1 kept=1
    done < <(_list)
    ((kept)) && _say "the task's files stay in ${_work#"$_top"/}." && _scratch=''
    return $failed
}

_leave() {
    local status=$?
    trap '' TERM INT HUP
    [[ -e $_scratch/ready ]] && ! _finish && ((status == 0)) && status=1
    if [[ $_scratch ]] && ! rm -rf -- "$_scratch" 2> /dev/null; then
        chmod -R u+rwX -- "$_scratch" && rm -rf -- "$_scratch"
    fi
    exit $status
}

# ---- The program. A local variable here would hide an exported one of its name.

_run() {
    local _out=$_stdout _err=$_stderr
    [[ $_out == /* ]] || _out=$_work/$_out
    [[ $_err == /* ]] || _err=$_work/$_err
    [[ $_stdout && $_is_rank == 0 ]] && { exec >> "$_out" || exit; }
    [[ $_stderr && $_is_rank == 0 ]] && { exec 2>> "$_err" || exit; }
    [[ ${_mpirun-} ]] && export FALLOW_JSDL FALLOW_JSDL_SCRATCH=$_scratch && exec "${_mpirun[@]}"
    if [[ $_apart ]]; then cd -- "$_work" || exit; else cd -- "$_home" || exit; fi
    [[ $_stdin && $_rank == 0 ]] && { exec < "$_stdin" || exit; }
    exec ${_limits:+prlimit "${_limits[@]}" --} env -- "$@"
}

jsdl_launch() {
    local _parent _ended
    if ((_is_rank)); then
        # The ranks' common parent, and when it started.
        read -ra _parent < "/proc/$PPID/stat"
        _scratch=${_scratch:-$_top/.fallow-task.$PPID-${_parent[21]}}
    else
        _scratch=$(mktemp -d -- "$_top/.fallow-task.XXXXXX") || exit
    fi
    _work=$_scratch/work
    if ((_keeper)); then
        trap _leave EXIT
        # With a trap, bash lets the program end before its files are collected.
        trap 'exit 143' TERM
        mkdir -p -- "$_work" "$_home" && _prepare "$@" && : > "$_scratch/ready" || exit
    fi
    until [[ -e $_scratch/ready ]]; do sleep 0.05; done

    (_run "$@") || exit
    : > "$_scratch/ended.$_rank"
    while _ended=("$_scratch"/ended.*) && ((_keeper && ${#_ended[@]} < _n_here)); do sleep 0.05; done
}
