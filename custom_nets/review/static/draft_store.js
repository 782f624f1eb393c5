// Unsaved edits. They are stored on the server, and in the browser only until the server has confirmed them.

import { coalesceCalls, getJson, postJson } from "./api_client.js";
import { showError } from "./messages.js";

export class DraftStore {
  /** `scanId` identifies the scan and its orientation, so a draft is never applied to other voxels. */
  constructor(name, scanId) {
    this.name = name;
    this.scanId = scanId;
    this.storageKey = `draft:${scanId}`;
    this.id = crypto.randomUUID(); // Each tab has its own draft.
    this.draft = null;
    this.requestUpload = coalesceCalls((isSuperseded) => this.uploadDraft(isSuperseded), showError);
  }

  /** A null `edit` deletes this tab's draft. */
  storeDraft(edit) {
    if (!edit && !this.draft) return;
    this.draft = edit && { ...edit, id: this.id, scan_id: this.scanId, time: Date.now() };
    try {
      if (edit) localStorage.setItem(this.storageKey, JSON.stringify(this.draft));
      else localStorage.removeItem(this.storageKey);
    } catch (error) {
      console.warn("The draft is stored on the server only.", error);
    }
    this.requestUpload();
  }

  async uploadDraft(isSuperseded) {
    await postJson("draft", { name: this.name, id: this.id }, { draft: this.draft });
    if (!isSuperseded()) localStorage.removeItem(this.storageKey);
  }

  /** Return the drafts of other tabs and earlier visits, the newest first. */
  async loadDrafts() {
    const drafts = [
      JSON.parse(localStorage.getItem(this.storageKey)),
      ...(await getJson("drafts", { name: this.name })),
    ];
    const usable = drafts.filter((draft) => draft?.scan_id === this.scanId && draft.id !== this.id);
    usable.sort((first, second) => second.time - first.time);
    return [...Map.groupBy(usable, (draft) => draft.id).values()].map(([newest]) => newest);
  }

  deleteDraft({ id }) {
    if (JSON.parse(localStorage.getItem(this.storageKey))?.id === id) localStorage.removeItem(this.storageKey);
    return postJson("draft", { name: this.name, id }, { draft: null }).catch(showError);
  }
}
