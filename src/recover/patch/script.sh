set -euf
umask 077
LC_ALL=C
export LC_ALL
unset CDPATH BLOCK_SIZE BLOCKSIZE LS_BLOCK_SIZE QUOTING_STYLE TIME_STYLE

# A file is written under this name, and then renamed.
partial=.unfinished-patch

main() {
    [ $# -eq 1 ] || refuse "usage: sh $action LOG_DIRECTORY"
    patch=$(cd -- "$(dirname -- "$0")" && pwd -P)
    cd -- "$1" || refuse "the log directory cannot be entered"
    lock
    check_other_files
    is_done=true
    each_file check
    if $is_done && [ ! -e "$unfinished" ]; then
        printf '%s: there is nothing to do\n' "$action"
        return
    fi
    each_file check_means
    [ "$action" = undo ] || each_file keep_original

    # No broker starts while a log directory holds a folder that is not a partition.
    trap 'printf "%s: not finished; start no broker until apply or undo has run to its end\n" "$action" >&2' EXIT
    mkdir -p "$unfinished"
    flush .
    each_file change
    rm -rf "$unfinished"
    flush .
    trap - EXIT
    printf '%s: done\n' "$action"
}

refuse() {
    printf '%s: %s\n' "$action" "$1" >&2
    exit 1
}

refuse_as_changed() {
    case $action in
    apply) refuse "this is not the directory as it was read: $1. Make a new patch" ;;
    undo) refuse "this is not the directory as apply left it: $1. Old files would not fit it, so they stay in originals/" ;;
    esac
}

# Runs a function for each line of $files. $name is for messages, and $path for commands.
each_file() {
    while read -r name old new; do
        path=./$name
        case $name in *\\*) path=$(printf './%b.' "$name") && path=${path%.} ;; esac
        original=$patch/originals/$path
        if [ "$action" = apply ]; then wanted=$new; else wanted=$old; fi
        "$1" </dev/null
    done <<END
$files
END
}

# Prints what is at a path, in the words of $files.
content() {
    if [ -d "$1" ]; then
        echo folder
    elif [ -f "$1" ]; then
        # shellcheck disable=SC2046
        set -- $(cksum <"$1")
        echo "${1-unreadable}:${2-}"
    elif [ -e "$1" ] || [ -h "$1" ]; then
        echo other
    else
        echo none
    fi
}

flush() {
    sync "$@" 2>/dev/null || sync
}

# A broker holds an fcntl lock on .lock, which flock(1) does not see. Perl takes that lock for as
# long as this script runs (37 is F_OFD_SETLK). Without Perl, the kernel's list of locks is searched.
lock() {
    [ -e .lock ] || return 0
    [ -w .lock ] || refuse "run this as root or as the broker's user"
    exec 9>>.lock
    status=0
    perl -e 'open(my $file, ">>&=", 9) or exit 2;
        for (1 .. 10) {
            exit 0 if fcntl($file, 37, my $whole = pack("s x62", 1));
            exit 2 unless $! == 11 || $! == 13;
            select(undef, undef, undef, 0.1);
        }
        exit 1' 2>/dev/null || status=$?
    if [ $status -gt 1 ]; then
        [ -r /proc/locks ] || refuse "without perl or /proc/locks, nothing shows whether a broker holds this directory"
        # shellcheck disable=SC2046
        set -- $(ls -iL .lock)
        if grep -q ":$1 " /proc/locks; then status=1; fi
    fi
    [ $status -ne 1 ] || refuse "a broker, or another run of this script, holds this directory; stop it first"
}

# Prints the name and size of each file that passes find's tests "$@" and is not in $files.
list_other_files() {
    {
        printf '%s\n\n' "$files"
        find -L . \( -name .lock -o -name lost+found -o -name "$unfinished" -o -name "$partial" \) -prune -o \
            \( ! -path './*/*' -o -prune \) ! -type d ! -type l "$@" -exec ls -dlnqL {} + 2>/dev/null || true
    } | awk '
        $0 == "" { in_listing = 1; next }
        !in_listing { gsub(/\\0.../, "?", $1); listed[$1]; next }
        {
            name = substr($0, index($0, " ./") + 3)
            gsub("[^A-Za-z0-9._/@+-]", "?", name)
            split(name, folders, "/")
            if (!(name in listed) && !(folders[1] in listed)) print name, $5
        }' | sort
}

check_other_files() {
    all=$(list_other_files | cksum | awk '{ print $1 ":" $2 }')
    newer=$(list_other_files -newer "$patch/$action")
    if [ -n "$newer" ]; then
        # In a copy that has not kept the times, every file is newer.
        [ -z "$(list_other_files ! -newer "$patch/$action")" ] ||
            refuse_as_changed "${newer%% *} has been written since"
    fi
    [ "$all" = "$other_files" ] || refuse_as_changed "the names or sizes of its files differ"
}

check() {
    found=$(content "$path")
    [ "$found" = "$wanted" ] || is_done=false
    case $found in
    "$old" | "$new") ;;
    none) [ -e "$unfinished" ] && [ "$old" != "$new" ] || refuse_as_changed "$name is gone" ;;
    *) refuse_as_changed "$name differs" ;;
    esac
}

# Whether this user and this patch can take the file either way.
check_means() {
    [ "$old" != "$new" ] || return 0
    if [ "$action" = apply ] && [ "$new" != none ]; then
        [ "$(content "$patch/new/$path")" = "$new" ] || refuse "the patch is damaged: new/$name differs"
    fi
    if [ "$old" != none ] && [ "$(content "$path")" != "$old" ] && [ ! -h "$original" ]; then
        [ "$(content "$original")" = "$old" ] || refuse "originals/$name is gone or damaged, and the directory lacks it too"
    fi
    read_owner_and_mode
    user=$(id -u)
    [ "$user" = 0 ] || [ "$user" = "${owner%:*}" ] || refuse "run this as root or as the owner of $name"
}

# A new file gets those of the file that it replaces, or else of one that Kafka wrote beside it.
read_owner_and_mode() {
    folder=${path%/*}
    for model in "$path" "$original" "$folder/leader-epoch-checkpoint" "$folder/meta.properties" "$folder"; do
        [ ! -e "$model" ] || break
    done
    # shellcheck disable=SC2046
    set -- $(ls -dlnqL "$model")
    owner=$3:$4
    mode=$(printf '%s\n' "$1" | sed '
        /^d/ s/[xsStT]/-/g
        s/^.\(...\)\(...\)\(...\).*/u=\1,g=\2,o=\3/
        s/-//g; s/[st]/x&/g; y/ST/st/')
}

keep_original() {
    [ "$old" != "$new" ] && [ "$old" != none ] && [ "$(content "$path")" = "$old" ] || return 0
    copy=$patch/$partial
    rm -rf "$copy"
    mkdir -p "${original%/*}"
    if [ "$old" = folder ]; then
        # No checksum shows that a folder which an earlier run has kept is the same one.
        if [ -e "$original" ] && ! diff -r "$path" "$original" >/dev/null 2>&1; then
            mv "$original" "$original.$$"
        fi
        cp -RPp "$path" "$copy" || refuse "$name cannot be copied beside this script; the directory is unchanged"
        sync
    else
        # On one file system a second name takes no room.
        ln "$path" "$copy" 2>/dev/null || cp -p "$path" "$copy" || true
        [ "$(content "$copy")" = "$old" ] || refuse "$name cannot be copied beside this script; the directory is unchanged"
        flush "$copy"
    fi
    rm -rf "$original"
    mv "$copy" "$original"
    flush "${original%/*}" "$patch/originals" "$patch"
}

change() {
    [ "$old" != "$new" ] || return 0
    copy=${path%/*}/$partial
    rm -rf "$copy" "$unfinished/folder"
    [ "$(content "$path")" != "$wanted" ] || return 0
    case $wanted in
    none)
        # A folder goes in one step too.
        if [ -d "$path" ]; then mv "$path" "$unfinished/folder"; else rm -f "$path"; fi
        ;;
    folder)
        cp -RPp "$original" "$unfinished/folder"
        sync
        mv "$unfinished/folder" "$path"
        ;;
    *)
        if [ "$action" = apply ]; then source=$patch/new/$path; else source=$original; fi
        read_owner_and_mode
        # A disk that is too full for both files gives up the one that the patch has a copy of.
        cp "$source" "$copy" || { rm -f "$copy" "$path" && cp "$source" "$copy"; }
        [ "$(content "$copy")" = "$wanted" ] || refuse "$name was not written correctly"
        touch -r "$source" "$copy"
        chown "$owner" "$copy"
        chmod "$mode" "$copy"
        flush "$copy"
        mv -f "$copy" "$path"
        ;;
    esac
    flush "${path%/*}"
}

main "$@"
