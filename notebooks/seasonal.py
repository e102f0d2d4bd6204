# Databricks notebook source
# MAGIC %md
# MAGIC # Seasonal patterns
# MAGIC
# MAGIC Find when counts peak, and the weather on days with high counts. A table is a catalog name, such as
# MAGIC `main.registry.events`, or a path in a volume.

# COMMAND ----------

dbutils.widgets.text("install_from", "", "Volume directory with the wheel and requirements")
dbutils.widgets.text("series", "", "Series: date, counts, weather")
dbutils.widgets.text("outcome", "", "Columns of counts")
dbutils.widgets.text("weather", "", "Columns of weather")
dbutils.widgets.text("events", "", "Events to count (optional)")
dbutils.widgets.text("codes", "", "Codes to count (optional)")
dbutils.widgets.text("study", "", "Study file (optional)")
dbutils.widgets.text("out", "", "Volume directory for the result")
dbutils.widgets.text("schema", "", "catalog.schema for its tables (optional)")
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


result = caretrail.find_seasonal_patterns(
    get_widget_value("series"),
    get_widget_value("events"),
    outcome=get_widget_value("outcome"),
    weather=get_widget_value("weather"),
    codes=get_widget_value("codes"),
    config=get_widget_value("study"),
    out=get_widget_value("out"),
)

# COMMAND ----------

displayHTML(result._repr_html_())

# COMMAND ----------

displayHTML(result.figure("associations"))

# COMMAND ----------

display(result.peaks)

# COMMAND ----------

# MAGIC %md
# MAGIC The tables are exact, and some have a row per patient. Only the result's `report` directory may be
# MAGIC released.

# COMMAND ----------

if get_widget_value("schema"):
    print(result.to_catalog(get_widget_value("schema"), prefix="seasonal_", replace=True))
