"""A page as a reader and a browser meet it."""

from html.parser import HTMLParser

HOSTILE = "<script>alert(1)</script> <img src=x> **@octocat** =1+1 {{7*7}} \"' ../a?b#c & 100%"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements = []
        self._words = []
        self.feed(source)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag in ("td", "dd", "small", "summary", "text", "title", "p"):
            self._words.append(" ")

    def handle_data(self, data):
        self._words.append(data)

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]

    @property
    def addresses(self):
        """All that it loads or links to."""
        names = ("href", "src", "action", "xlink:href")
        return [value for _, found in self.elements for name, value in found.items() if name in names]
