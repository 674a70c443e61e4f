# What every case starts with. A case stops at its first command that fails.
set -Eeu -o pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND"; tail -n 20 out 2>/dev/null' ERR
export PATH=/opt/levelshift/bin:$PATH LANG=C.UTF-8
SHARES="nfs3 nfs4 smb"

as_job() { setpriv --reuid 1500 --regid 1500 --init-groups env HOME=/var/lib/levelshift "$@"; }

# exits CODE ARGUMENT...: run levelshift as the job's user, with its output in ./out.
exits() {
  local code=0
  as_job levelshift "${@:2}" >out 2>&1 7<&- 8<&- || code=$?
  [ "$code" = "$1" ] || { echo "exit $code, not $1: levelshift ${*:2}"; return 1; }
}
upgrade() { exits "$1" upgrade "${@:2}" --to 1.3.0 --workers 1 --timeout 900 --tolerate refused,locked,damaged; }

# Every name beneath a folder, with its hash, or with its mode and owner.
contents() { (cd "$1"; find . -name .levelshift -prune -o -type f -exec md5sum {} + | sort -k 2); }
rights() { (cd "$1"; find . -name .levelshift -prune -o -printf '%p %y %m %U %G\n' | sort); }
same() { diff <("$1" "$2") <("$1" "$3"); }

# The folder in which the server keeps what a share shows.
on_server() { echo "/export/${1%[34]}/$n"; }

# until_there GLOB: wait until a file of that name exists. It never sleeps, since some are there for only a moment.
until_there() {
  local deadline=$((SECONDS + 120))
  until compgen -G "$1" >/dev/null; do [ $SECONDS -lt $deadline ]; done
}

# One old package.
package() {
  as_job mkdir -p "$1"
  echo '{"g":1,"v":{}}' | as_job tee "$1/level.json" >/dev/null
  echo '{"g":1,"v":{"min_generation":1}}' | as_job tee "$1/metadata.json" >/dev/null
  echo song | as_job tee "$1/audio.ogg" >/dev/null
}

# Each share is mounted twice: beneath /mnt, and beneath /second by a client that has its own network and name.
start_the_servers() {
  useradd -u 1500 --user-group -m --home-dir /var/lib/levelshift levelshift
  install -d -o levelshift -g levelshift /export/nfs /export/smb
  mkdir -p /{mnt,second}/{nfs3,nfs4,smb}
  ip netns add second
  ip link add server type veth peer name client netns second
  ip address add 10.9.0.1/24 dev server; ip link set server up
  ip -n second address add 10.9.0.2/24 dev client; ip -n second link set client up

  options='rw,sync,no_subtree_check,root_squash'
  echo "/export/nfs 127.0.0.1($options) 10.9.0.2($options)" >/etc/exports
  printf '[nfsd]\ngrace-time=10\nlease-time=10\n' >/etc/nfs.conf
  printf '%s\n' '[global]' 'load printers = no' '[s]' 'path = /export/smb' 'read only = no' >/etc/samba/smb.conf
  printf 'test\ntest\n' | smbpasswd -s -a levelshift >/dev/null
  systemctl start nfs-server rpc-statd smbd

  login=user=levelshift,pass=test,uid=1500,gid=1500
  mount -t nfs -o vers=3 127.0.0.1:/export/nfs /mnt/nfs3
  mount -t nfs -o vers=4.2 127.0.0.1:/export/nfs /mnt/nfs4
  mount -t cifs -o $login //127.0.0.1/s /mnt/smb
  nsenter --net=/run/netns/second unshare --uts sh -ec "
    hostname second
    mount -t nfs -o vers=3,nolock 10.9.0.1:/export/nfs /second/nfs3
    mount -t nfs -o vers=4.2 10.9.0.1:/export/nfs /second/nfs4
    mount -t cifs -o $login //10.9.0.1/s /second/smb"

  # Folders and every kind of archive, in JSON and as blobs, and packages that have problems.
  install -d -o levelshift -g levelshift /samples
  as_job levelshift sample /samples/catalogue --packages 40 >/dev/null
}
[ -d /export ] || start_the_servers

# Begin afresh in a new folder, whose name $n is free on the shares too.
begin() {
  n=w$RANDOM$RANDOM
  install -d -o levelshift -g levelshift "/$n"
  cd "/$n"
}
begin
