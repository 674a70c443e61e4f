# On each share: a tree from it, and a tree on it that follows an upload and a takedown during their downloads.
as_job cp -a /samples/catalogue source
package source/uploaded
package source/taken-down
upgrade 0 source --into expected
first=$PWD

for share in $SHARES; do
  echo "$share"
  begin
  as_job cp -r "$first/source" "/mnt/$share/$n-source"
  upgrade 0 "/mnt/$share/$n-source" --into local
  same contents "$first/expected" local
  same rights "/mnt/$share/$n-source" local

  # SMB gives every file the mode of its mount, which here is 755.
  as_job cp -a "$first/source" source
  [ "$share" = smb ] || chmod 700 source/old-blob
  tree=/mnt/$share/$n
  upgrade 0 source --into "$tree"
  exec 7<"$tree/uploaded/audio.ogg" 8<"/second/$share/$n/taken-down/audio.ogg"
  echo more >>source/uploaded/audio.ogg
  rm -r source/taken-down
  upgrade 0 source --into "$tree"
  [ ! -e "$(on_server "$share")/taken-down/level.json" ]
  cmp source/uploaded/audio.ogg "$(on_server "$share")/uploaded/audio.ogg"
  upgrade 0 source --into "$tree"
  [ "$(cat <&7)" = song ]
  exec 7<&- 8<&-

  echo theirs | as_job tee "/second/$share/$n/uploaded/theirs.txt" >/dev/null
  sleep 1; echo 2 >/proc/sys/vm/drop_caches  # or this client may go by its cache for a minute
  upgrade 3 source --into "$tree"
  grep -rqx theirs "$(on_server "$share")/.levelshift/kept"
  upgrade 0 source --into first-build
  same contents first-build "$(on_server "$share")"
  [ "$share" = smb ] || same rights first-build "$(on_server "$share")"
done
