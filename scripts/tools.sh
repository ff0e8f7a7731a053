# shellcheck shell=bash
# Finds or installs what the scripts need. Installs go to a cache, and never need sudo.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/callboard

say() { printf '%s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null 2>&1; }

# missing WHAT HOW
missing() {
    say "error: this needs $1."
    say "  To install it: $2"
    exit 5
}

# at_least WANTED FOUND, both dotted versions
at_least() {
    [ -n "$2" ] && [ "$(printf '%s\n' "$1" "$2" | sort -t. -k1,1n -k2,2n -k3,3n | head -n 1)" = "$1" ]
}

require_rust() {
    local wanted
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$repository/Cargo.toml")
    has cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    has cargo || missing "Rust" "curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh"
    at_least "$wanted" "$(rustc --version | cut -d' ' -f2)" || missing "Rust $wanted or later" "rustup update stable"
    has cc || missing "a C compiler" \
        "sudo apt-get install build-essential (Debian), sudo dnf install gcc (Fedora) or xcode-select --install (macOS)"
}

require_python() {
    python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
        missing "Python 3.10 or later, with venv" \
            "sudo apt-get install python3-venv (Debian), sudo dnf install python3 (Fedora) or brew install python (macOS)"
}

# require_conda PACKAGE: sets `installer`.
require_conda() {
    for installer in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
        has "$installer" && return
    done
    missing "micromamba, mamba or conda, to install $1" "bash <(curl -L https://micro.mamba.pm/install.sh)"
}

# conda_install PREFIX PACKAGE: installs it from conda-forge, once, and puts it first on PATH.
conda_install() {
    local prefix=$1 package=$2
    if [ ! -e "$prefix/.complete" ]; then
        require_conda "$package"
        say "Installing $package from conda-forge into $prefix"
        rm -rf "$prefix"
        (umask 022 && "$installer" create --yes --quiet --override-channels --channel conda-forge \
            --prefix "$prefix" "$package" >&2)
        touch "$prefix/.complete"
    fi
    PATH=$prefix/bin:$PATH
}

# pip_install VENV REQUIREMENTS...: installs them, unless the venv has them already.
pip_install() {
    local venv=$1
    shift
    if [ ! -x "$venv/bin/python" ] || ! cat "$@" | cmp -s - "$venv/installed.txt"; then
        require_python
        say "Installing Python packages into $venv"
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check "${@/#/--requirement=}" >&2
        cat "$@" >"$venv/installed.txt"
    fi
}

# npm_install FOLDER: installs its lock file's packages, unless it has them already.
npm_install() {
    if ! cmp -s "$1/package-lock.json" "$1/node_modules/.installed.json"; then
        (cd "$1" && npm ci --ignore-scripts --no-audit --no-fund >&2)
        cp "$1/package-lock.json" "$1/node_modules/.installed.json"
    fi
}

provide_node() {
    # The versions that ESLint runs on.
    local suits='const [major, minor] = process.versions.node.split(".").map(Number);
        process.exit(major >= 24 || minor >= ({ 20: 19, 22: 13 })[major] ? 0 : 1)'
    { has npm && node -e "$suits" 2>/dev/null; } || conda_install "$cache/nodejs-22" nodejs=22
}

# The tests run it in the sandbox.
provide_pytest() {
    has pytest && return
    pip_install "$cache/pytest" "$repository/tests/sandbox/requirements.txt"
    PATH=$PATH:$cache/pytest/bin
}

# Sets PG_BIN to a folder with a whole Postgres, and puts that on PATH for callboard.
provide_postgres() {
    local folder=$cache
    for PG_BIN in "${PG_BIN:-}" "$(dirname "$(command -v initdb || true)")" /usr/lib/postgresql/*/bin \
        /usr/pgsql-*/bin {/opt/homebrew,/usr/local}/opt/postgresql*/bin; do
        # Root's Postgres runs as another user, who cannot enter root's home.
        [[ $EUID = 0 && $PG_BIN = "$HOME"/* ]] && continue
        [[ -x $PG_BIN/initdb && -x $PG_BIN/postgres && -x $PG_BIN/psql ]] || continue
        at_least 14 "$("$PG_BIN/postgres" --version | cut -d' ' -f3)" && export PG_BIN PATH=$PATH:$PG_BIN && return
    done
    if [ "$EUID" = 0 ]; then
        folder=/var/lib/callboard
        install -d -m 711 "$folder"
    fi
    # Where callboard itself would put it.
    conda_install "$folder/postgresql-17" postgresql=17
    export PG_BIN=$folder/postgresql-17/bin
}

# conda-forge has no PgBouncer, so on Debian and Ubuntu this unpacks theirs, beside the libraries that it needs.
provide_pgbouncer() {
    local folder=$cache/pgbouncer package
    PATH=$PATH:/usr/sbin
    has pgbouncer && return
    has apt-get || missing PgBouncer "sudo dnf install pgbouncer (Fedora) or brew install pgbouncer (macOS)"
    # It will not run as root, and no other user can enter root's home.
    [ "$EUID" != 0 ] || folder=/var/lib/callboard/pgbouncer
    if [ ! -x "$folder/bin/pgbouncer" ]; then
        say "Unpacking PgBouncer into $folder"
        (
            umask 022 && mkdir -p "$folder"/{bin,lists/partial} && cd "$folder" || exit
            apt=(apt-get --quiet --option "Dir::State::Lists=$folder/lists" --option "Dir::Cache=$folder")
            "${apt[@]}" update
            "${apt[@]}" --simulate --no-install-recommends install pgbouncer |
                awk '$1 == "Inst" { print $2 }' | xargs "${apt[@]}" download
            for package in *.deb; do dpkg-deb --extract "$package" .; done
            printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' \
                "$(printf '%s:' "$folder"/usr/lib/*-linux-*)" "$folder/usr/sbin/pgbouncer" >bin/pgbouncer
            chmod +x bin/pgbouncer
        ) >&2
    fi
    PATH=$PATH:$folder/bin
}

# Sets CHROMIUM to a browser for the tests of the web page. conda-forge has none, and it needs the system's fonts and
# libraries, so only root gets it installed.
provide_chromium() {
    for CHROMIUM in "${CHROMIUM:-}" chromium chromium-browser google-chrome \
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" /Applications/Chromium.app/Contents/MacOS/Chromium; do
        has "$CHROMIUM" && CHROMIUM=$(command -v "$CHROMIUM") && export CHROMIUM && return
    done
    if [ "$EUID" != 0 ] || ! has apt-get; then
        missing "Chromium or Chrome, on PATH or named by CHROMIUM" \
            "sudo apt-get install chromium (Debian), sudo dnf install chromium (Fedora) or brew install google-chrome (macOS)"
    fi
    say "Installing Chromium"
    apt-get --quiet update >&2
    DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes --no-install-recommends install chromium fonts-dejavu-core >&2
    export CHROMIUM=/usr/bin/chromium
}
