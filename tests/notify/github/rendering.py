"""What a reader of GitHub's Markdown would act on."""

import re

from markdown_it import MarkdownIt

HOSTILE = "@alice <img src=x> [a](//b.example) www.c.example #12 GH-3 `@bob` a|@carol \\|@dave"

_PARSER = MarkdownIt("gfm-like")


def active(markdown):
    """The links, images, HTML, mentions and references outside code, but for our own markers."""
    found = []
    for block in _PARSER.parse(markdown):
        for token in block.children or [block]:
            if token.type == "text":
                found += re.findall(r"@[\w/-]*|#\d+|GH-\d+|\b[0-9a-f]{7,40}\b", token.content)
            elif token.type in ("link_open", "image", "html_inline", "html_block", "fence"):
                is_ours = re.fullmatch(r"<!-- torchhound [\w ]+ -->\n?", token.content)
                found += [] if is_ours else [token.type]
    return found


def spans(markdown):
    inline = (token for block in _PARSER.parse(markdown) for token in block.children or ())
    return [token.content for token in inline if token.type == "code_inline"]
