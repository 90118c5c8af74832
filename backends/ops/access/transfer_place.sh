#!/bin/sh
# place FROM TO RULES: moves what is in one folder into another. Nothing moves if any entry would be refused.
#   copy     as cp -R treats what is there
#   fetch    the same, but no link inside a copied folder may lead out of it: an earlier fetch may have brought it
#   mirror   each entry takes its place, and what is in its way is set aside
. backends/ops/access/transfer_base.sh

exists() {
    [ -e "$1" ] || [ -L "$1" ]
}

is_folder() {
    [ -d "$1" ] && [ ! -L "$1" ]
}

# Sets `real`. The dot keeps a line break at the end of a name.
find_real() {
    real=$(readlink -f "$1" && echo .) || fail "cannot follow the link $1"
    real=${real%??}
}

check_link() {
    [ -e "$target" ] || fail "$target is a link to nothing; remove it, or make what it points to"
    [ -n "$fence" ] || return 0
    find_real "$target"
    case $real in
    "${fence%/}"/*) ;;
    *) fail "$target is a link out of the folder being copied; remove it, or copy to it by name" ;;
    esac
}

check_entry() {
    [ "$rules" != mirror ] || return 0
    if [ -L "$entry" ]; then
        ! is_folder "$target" || fail "$target is a folder, and a link cannot replace it; move it away"
        return
    fi
    [ ! -L "$target" ] || check_link
    if [ -d "$entry" ]; then
        [ -d "$target" ] || fail "$target is not a folder, and a folder cannot replace it; move it away"
    elif [ -d "$target" ]; then
        fail "$target is a folder, and a file cannot replace it; move it away"
    elif [ ! -w "$target" ]; then
        cmp -s "$entry" "$target" || fail "$target is read-only; make it writable, or remove it"
    fi
}

# Through a neighbour, since a move from another disk is not atomic.
move_from_afar() {
    neighbour=${1%/*}/.gpudeck-$$-part
    if mv -f "$entry" "$neighbour" && mv -f "$neighbour" "$1"; then
        return
    fi
    rm -f "$neighbour"
    exit 1
}

# A rename keeps the old file whole until the new one is. Only a write keeps other names and a foreign owner.
must_write_in_place() {
    if [ ! -f "$target" ] || [ "$links" != 1 ] || [ ! -w "${real%/*}/" ]; then
        return 0
    fi
    [ "$owner" != "$new_owner" ] || return 1
    ! chown "$owner" "$entry" 2>/dev/null
}

read_attributes() {
    both=$(stat -L "$stat_flag" "$attributes" "$target" "$entry") || exit
    # shellcheck disable=SC2086
    set -- $both
    mode=$1 owner=$2 links=$3 disk=$4 new_mode=$5 new_owner=$6 new_disk=$8
}

# Like the next function, this leaves the entry in the stage if a plain rename is all that remains to do.
overwrite_file() {
    if [ ! -w "$target" ]; then
        rm -f "$entry"
        return
    fi
    read_attributes
    real=$target
    [ ! -L "$target" ] || find_real "$target"
    if must_write_in_place; then
        cat "$entry" >"$target" || exit
        rm -f "$entry"
        return
    fi
    [ "$mode" = "$new_mode" ] || chmod "$mode" "$entry"
    if [ "$real" != "$target" ] || [ "$disk" != "$new_disk" ]; then
        move_from_afar "$real"
    fi
}

mirror_file() {
    read_attributes
    [ "$mode" != "$new_mode" ] || return 0
    if [ -x "$entry" ]; then
        chmod "$mode" "$entry"
        [ -x "$entry" ] || chmod +x "$entry"
    else
        chmod "$mode" "$entry"
        chmod a-x "$entry"
    fi
}

set_aside() {
    if is_folder "$target" && [ -z "$(find "$target" ! -type d 2>&1 | head -n 1)" ]; then
        find "$target" -depth -type d -exec rmdir {} + || exit
        return
    fi
    aside=$target.before-sync
    while exists "$aside"; do
        aside=$aside'~'
    done
    mv "$target" "$aside" || exit
    printf 'aside .%s//\n' "${aside#"$top"}"
}

make_way() {
    if is_folder "$entry" || is_folder "$target"; then
        set_aside
    elif [ ! -e "$target" ]; then
        rm -f "$target" || exit # BusyBox's mv refuses to replace a link that it cannot follow
    elif [ -L "$entry" ]; then
        return
    elif [ "$rules" != mirror ]; then
        overwrite_file
    elif [ -f "$target" ] && [ ! -L "$target" ]; then
        mirror_file
    fi
}

# A link to a node's scratch disk is followed. One that leads elsewhere in the mirror would bring other files to harm.
may_go_through() {
    [ "$rules" = mirror ] && [ -L "$target" ] || return 0
    find_real "$top/"
    mirror=$real
    find_real "$target"
    case $real/ in "${mirror%/}"/*) return 1 ;; esac
}

# A subshell, as sh has no local variables.
walk() (
    cd "$1" || exit
    to=$2
    if [ "$rules" = fetch ] && [ -z "$fence" ] && [ "$3" = inside ]; then
        find_real "$to"
        fence=$real
    fi
    set --
    for entry in ./* ./.[!.]* ./..?*; do
        exists "$entry" || continue
        target=$to/${entry#./}
        if exists "$target"; then
            check_entry
            if is_folder "$entry" && [ -d "$target" ] && may_go_through; then
                walk "$entry" "$target" inside || exit
                continue
            fi
            [ "$pass" = check ] || make_way
        fi
        [ "$pass" = move ] || continue
        exists "$entry" || continue
        set -- "$@" "$entry"
        [ $# -ge 200 ] || continue
        mv -f "$@" "$to/" || exit
        set --
    done
    [ $# = 0 ] || mv -f "$@" "$to/"
)

# A fourth argument, "inside", says that FROM is itself the copied folder.
place() {
    top=${2%/} rules=$3 fence=''
    pass=check
    [ "$rules" = mirror ] || walk "$1" "$top" "${4-}" || exit
    pass=move
    walk "$1" "$top" "${4-}" || exit
}
