/** A tree with one plugin of each kind that supplies or shapes data. It also works under Salt. */
export const DATA_PLUGINS = {
  '_pillar/cmdb.py': `
def ext_pillar(minion_id, pillar, *args, **kwargs):
    calls = pillar.get("calls", []) + [[minion_id, list(args), kwargs, pillar.get("port")]]
    return {"calls": calls, "role": __salt__["grains.get"]("role")}
`,
  '_pillar/edit.py': `
def ext_pillar(minion_id, pillar, key, extra_minion_data=None):
    del pillar[key]
    return {"extra": extra_minion_data}
`,
  '_renderers/lines.py': `
def render(data, saltenv="base", sls="", argline="", **kwargs):
    names = [line for line in data.read().splitlines() if line and not line.startswith("#!")]
    return {name: {"test.show_notification": [{"text": " ".join([argline, saltenv, sls])}]} for name in names}
`,
  '_renderers/upper.py': `
import io
def render(data, saltenv="base", sls="", renderers=None, **kwargs):
    text = renderers["jinja"](data, saltenv, sls, **kwargs).read()
    return io.StringIO(text.upper())
`,
  '_sdb/folder.py': `
import os
__func_alias__ = {"set_": "set"}
def get(key, profile=None):
    path = os.path.join(profile["path"], key)
    return open(path).read() if os.path.exists(path) else None
def set_(key, value, profile=None):
    with open(os.path.join(profile["path"], key), "w") as file:
        return file.write(value)
def delete(key, profile=None):
    os.remove(os.path.join(profile["path"], key))
    return True
`,
  '_tops/roles.py': `
def top(**kwargs):
    if kwargs["grains"].get("role") == "broken":
        return {"base": "no list"}
    return {"base": [__opts__["master_tops"]["roles"], kwargs["grains"]["role"], kwargs["opts"]["id"]]}
`,
  '_output/pairs.py': `
def output(data, **kwargs):
    return "\\n".join("{}={}".format(key, value + "") for key, value in data.items())
`,
};
