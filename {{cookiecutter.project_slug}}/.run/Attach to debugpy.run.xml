<component name="ProjectRunConfigurationManager">
  <configuration default="false" name="Attach to debugpy" type="PythonDapAttachConfiguration" folderName="More">
    <option name="localRoot" value="$PROJECT_DIR$/training" />
    <option name="remoteAddress" value="127.0.0.1:{{ cookiecutter.debug_port }}" />
    <option name="remoteRoot" value="/opt/ml/input/data/code" />
    <method v="2" />
  </configuration>
</component>
