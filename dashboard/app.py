"""The script that Streamlit runs at every click. `oodguard serve` starts it, behind its gate."""

from functools import partial

import streamlit as st

from kit import frame

menu = [
    st.Page(partial(frame.draw, page), title=page.title, url_path=page.path, default=not page.path)
    for page in frame.pages()
]
st.navigation(menu, position="top").run()
