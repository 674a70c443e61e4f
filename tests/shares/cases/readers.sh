# Nobody reads in a tree what they may not read in its source.
reads() { setpriv --reuid "$1" --regid "$2" --clear-groups cat "$3/p/audio.ogg" >/dev/null 2>&1; }
readers() { for who in '33 33' '1600 1500' '1601 1601'; do reads $who "$1" && echo "$who"; done; true; }

echo 'an ACL on NFSv4, which shows as mode 640 and shuts the group out'
package "/export/nfs/$n/p"
chmod 600 "/export/nfs/$n/p/audio.ogg"
setfacl -m u:33:r "/export/nfs/$n/p/audio.ogg"
[ "$(readers "/mnt/nfs4/$n")" = '33 33' ]
upgrade 3 "/mnt/nfs4/$n" --into local
grep -q 'fewer readers' out
[ -z "$(readers local)" ]
for share in nfs3 nfs4; do
  upgrade 0 "/mnt/$share/$n" --into "/mnt/$share/$n-$share"
  [ "$(readers "/mnt/$share/$n-$share")" = '33 33' ]
done

echo 'an upgrade in place keeps it'
setfacl -m u:33:r,g::-,o::- "/export/nfs/$n/p/metadata.json"
before=$(getfacl -cp "/export/nfs/$n/p/metadata.json")
echo 2 >/proc/sys/vm/drop_caches
upgrade 0 "/mnt/nfs4/$n"
grep -q '1 migrated' out
[ "$(getfacl -cp "/export/nfs/$n/p/metadata.json")" = "$before" ]

echo 'SMB, whose modes are those of the mount, gets no private package'
package source/p
package source/public
upgrade 0 source --into "/mnt/smb/$n"
chmod 700 source/p
upgrade 3 source --into "/mnt/smb/$n"
[ "$(ls "/export/smb/$n")" = public ]
