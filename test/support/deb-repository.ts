import { writeTree } from './folders.js';
import { sh } from './throwaway-host.js';

/** Builds a package with one config file. `control` adds fields to it. */
export function buildDeb(folder: string, name: string, version: string, { control = '', postinst = '' } = {}) {
  const tree = `/tmp/deb-${name}-${version.replace(':', '_')}`;
  const path = `${folder}/${name}_${version.replace(':', '_')}.deb`;
  const fields = `Package: ${name}\nVersion: ${version}\nArchitecture: all\nMaintainer: Tests\nDescription: For tests\n`;
  writeTree(tree, {
    'DEBIAN/control': fields + control,
    'DEBIAN/conffiles': `/etc/${name}.conf\n`,
    'DEBIAN/postinst': `#!/bin/sh\n${postinst}\n`,
    [`etc/${name}.conf`]: `${version}\n`,
  });
  sh(`chmod 755 ${tree}/DEBIAN ${tree}/DEBIAN/postinst; mkdir -p ${folder}; dpkg-deb -Znone --build ${tree} ${path}`);
  return path;
}

/** Makes a flat repository of the packages in a folder. */
export function indexDebs(folder: string) {
  sh(`cd ${folder}
    for file in *.deb; do
      dpkg-deb --field $file
      printf 'Filename: ./%s\\nSize: %s\\nSHA256: %s\\n\\n' $file $(stat -c %s $file) $(sha256sum <$file | cut -c-64)
    done >Packages
    printf 'Date: %s\\nSHA256:\\n %s %s Packages\\n' "$(date -Ru)" $(sha256sum <Packages | cut -c-64) $(stat -c %s Packages) >Release`);
}
