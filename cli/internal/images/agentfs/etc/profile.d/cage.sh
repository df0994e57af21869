# shellcheck shell=sh
# Debian's /etc/profile resets PATH in every login shell, tmux's included.
PATH=${CAGE_PATH:-/opt/cage/bin:$HOME/.local/bin:$HOME/.local/share/mise/shims:$PATH}
export PATH

# A login shell reads ~/.bashrc only through a profile, which the home folder starts without.
if [ -n "${BASH-}" ] && [ -n "${PS1-}" ] && [ -f ~/.bashrc ] && ! [ -f ~/.bash_profile ] && ! [ -f ~/.profile ]; then
	# shellcheck source=/dev/null
	. ~/.bashrc
fi
