"""A mock of the Hugging Face hub's `resolve` URLs, which check a token and redirect to another host."""

import re
from urllib.parse import quote, unquote

from support.proxy import Handler, LoopbackServer

TOKEN = "hf_dummyTokenOfTheTests"
# The hub signs the addresses that it redirects to.
SIGNATURE = "dummySignatureOfTheRedirect"


class _Resolve(Handler):
    def do_GET(self):
        hub = self.server
        found = re.fullmatch(r"/datasets/owner/name/resolve/([^/]+)/([^?]+)", self.path)
        if hub.token and self.headers.get("Authorization") != f"Bearer {hub.token}":
            self.reply(401, [("X-Error-Code", "GatedRepo")])
        elif not found or unquote(found[1]) not in hub.revisions:
            self.reply(404, [("X-Error-Code", "RevisionNotFound")])
        elif not (hub.folder / unquote(found[2])).is_file():
            self.reply(404, [("X-Error-Code", "EntryNotFound")])
        else:
            self.reply(302, [("Location", f"{hub.files_url}/{quote(unquote(found[2]))}?Signature={SIGNATURE}")])

    do_HEAD = do_GET


class Hub(LoopbackServer):
    """Has the one repository `owner/name`, whose files are in `folder` and are served at `files_url`."""

    def __init__(self, folder, files_url):
        self.folder, self.files_url, self.token, self.revisions = folder, files_url, TOKEN, ["main"]
        super().__init__(_Resolve)
