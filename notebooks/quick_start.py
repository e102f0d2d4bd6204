# Databricks notebook source
# MAGIC %md
# MAGIC # Quick start
# MAGIC
# MAGIC Simulate a registry, check how it is parsed, and find its trajectories. The data are synthetic.

# COMMAND ----------

dbutils.widgets.text("install_from", "", "Volume directory with the wheel and requirements")
dbutils.widgets.text("folder", "", "Volume directory to work in")
install_from = dbutils.widgets.get("install_from")

# COMMAND ----------

# MAGIC %pip install -q -r $install_from/requirements-without-spark.txt

# COMMAND ----------

# MAGIC %pip install -q --no-deps --no-index --find-links $install_from caretrail

# COMMAND ----------

dbutils.library.restartPython()

# COMMAND ----------

import caretrail


def get_widget_value(name):
    return dbutils.widgets.get(name).strip() or None


directory = get_widget_value("folder")
registry = caretrail.simulate(5000, f"{directory}/registry")
print(caretrail.check(registry.events, registry.patients, scratch=directory))

# COMMAND ----------

result = caretrail.find_trajectories(registry.events, registry.patients, out=f"{directory}/result")
displayHTML(result._repr_html_())

# COMMAND ----------

display(result.pairs.query("significant"))
