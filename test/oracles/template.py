"""Renders templates with transformers itself. Reads {templates, inputs}; each input is the JSON text of its keywords."""

import json
import sys
from datetime import datetime

from transformers.utils import chat_template_utils


class FixedClock(datetime):
    @classmethod
    def now(cls):
        return datetime(2027, 1, 3, 15, 4, 5, 678000)


def render(template, keywords):
    keywords = json.loads(keywords)
    messages = keywords.pop("messages")
    try:
        texts, _ = chat_template_utils.render_jinja_template([messages], chat_template=template, **keywords)
        return {"text": texts[0]}
    except Exception as error:
        return {"error": type(error).__name__, "message": str(error)}


chat_template_utils.datetime = FixedClock
request = json.load(sys.stdin)
json.dump([[render(template, keywords) for keywords in request["inputs"]] for template in request["templates"]], sys.stdout)
