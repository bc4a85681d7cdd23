export const SALTPAN_VERSION = '0.1.0';

/** The Salt release whose behaviour we match. Templates compare it, so it is what `saltversion` reports. */
export const SALT_VERSION_INFO: readonly [number, number] = [3008, 4];
export const SALT_VERSION: string = SALT_VERSION_INFO.join('.');
