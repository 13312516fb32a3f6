#!/bin/sh
# A wrong answer, one example added, and a paraphrase that is now right.
# The tickets here were written for nearfit, and are model-labelled.
set -e
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$(dirname "$0")"/*.csv "$work"
cd "$work"

step() {
    printf '\n# %s\n$ %s\n' "$1" "$2"
    eval "$2"
}

step "Fit a model on 48 support tickets." \
    'nearfit fit tickets.csv -o tickets --frozen'
ask='nearfit predict tickets --input "My package turned up wet and squashed" --evidence 3'
step "Damaged goods belong to returns, but this reads like the tickets on delivery." "$ask"
step "Add one example: $(tail -n 1 correction.csv). Nothing is retrained." \
    'nearfit add tickets correction.csv'
step "Ask again. The ticket shares no telling word with the example." "$ask"
