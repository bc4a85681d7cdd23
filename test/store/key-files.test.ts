import { KeyFiles } from '../../src/store/keys/key-files.js';
import { tempFolder } from '../support/folders.js';
import { keyStoreContract } from './key-contract.js';

keyStoreContract(async () => {
  const keys = new KeyFiles(tempFolder());
  await keys.createFolders();
  return keys;
});
