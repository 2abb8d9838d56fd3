from dslc.cli import app

app(prog_name="dslc")
