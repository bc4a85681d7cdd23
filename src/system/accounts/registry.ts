import type { Registry } from '../../plugin/providers.js';
import type { groupadd } from './groups.js';
import type { linuxShadow } from './shadow.js';
import type { useradd } from './users.js';

// These drivers make the changes. Accounts are read in the same way under all of them.

export const USER_PROVIDERS: Registry<typeof useradd> = {
  module: 'user',
  providers: [{ name: 'useradd', suits: () => true, load: async () => (await import('./users.js')).useradd }],
};

export const GROUP_PROVIDERS: Registry<typeof groupadd> = {
  module: 'group',
  providers: [{ name: 'groupadd', suits: () => true, load: async () => (await import('./groups.js')).groupadd }],
};

export const SHADOW_PROVIDERS: Registry<typeof linuxShadow> = {
  module: 'shadow',
  providers: [{ name: 'linux_shadow', suits: () => true, load: async () => (await import('./shadow.js')).linuxShadow }],
};
