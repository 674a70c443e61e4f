# Each shipped unit starts. The tree's job follows a catalogue onto NFS, through downloads and a kill.
install -d -o levelshift -g levelshift /srv/trees "/export/nfs/$n"
install -d -o levelshift -g levelshift -m 700 /var/lib/levelshift/reports
mount --bind "/mnt/nfs4/$n" /srv/trees
cp -a /samples/catalogue /srv/workshop
levelshift init /etc/levelshift --catalogue /srv/workshop --user levelshift
systemctl link /etc/levelshift/systemd/*.service /etc/levelshift/systemd/*.timer
config=/etc/levelshift/levelshift.toml
start() { systemctl start "levelshift-$1" 7<&- 8<&- || { journalctl -n 30 -u "levelshift-$1" >out; return 1; }; }
tree=/export/nfs/$n/1.3.0

echo 'the tree'
for name in leaving changing; do package "/srv/workshop/$name"; done
exits 3 upgrade --config $config --to 1.3.0
start tree@1.3.0

exec 7</srv/trees/1.3.0/leaving/audio.ogg 8</srv/trees/1.3.0/changing/audio.ogg
rm -r /srv/workshop/leaving
echo more >>/srv/workshop/changing/audio.ogg
chmod 750 /srv/workshop/old-blob
start tree@1.3.0
[ ! -e "$tree/leaving" ]

for number in $(seq 20); do package "/srv/workshop/uploads/$number"; done
echo again >>/srv/workshop/changing/audio.ogg
rm -r /srv/workshop/old-blob
systemctl start --no-block levelshift-tree@1.3.0 7<&- 8<&-
until_there "$tree/uploads/*"
systemctl kill --signal KILL levelshift-tree@1.3.0
until systemctl is-failed --quiet levelshift-tree@1.3.0; do sleep 0.2; done

rm -r /srv/workshop/uploads/1
chmod 640 /srv/workshop/uploads/2/*
start tree@1.3.0
journalctl -u levelshift-tree@1.3.0 >out
grep -q 'was interrupted' out
[ "$(cat <&7)" = song ]
upgrade 0 /srv/workshop --into first-build --deep
same contents first-build "$tree"
same rights first-build "$tree"
[ ! -e "$tree/.levelshift/kept" ]
exec 7<&- 8<&-

echo 'the night, the prune and the weekly check'
sed -i /^trees/d $config
exits 0 upgrade --config $config --to 1.3.0
package /srv/workshop/late
for unit in nightly prune weekly nightly.timer weekly.timer tree@1.3.0.timer; do start $unit; done
grep -q '^{"g":3' /srv/workshop/late/metadata.json
[ "$(stat -c %a /var/lib/levelshift/reports)" = 700 ]

echo 'retiring one tree leaves the timer of another'
systemctl enable --now levelshift-tree@1.2.0.timer levelshift-tree@1.3.0.timer
systemctl disable --now levelshift-tree@1.2.0.timer
systemctl is-enabled levelshift-tree@1.3.0.timer
systemctl cat levelshift-tree@1.3.0.timer >out
systemctl stop 'levelshift-*'
